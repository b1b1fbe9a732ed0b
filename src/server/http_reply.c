#include "server/http_reply.h"

#include "base/memory.h"
#include "server/log.h"

enum { STREAM_BLOCK_BYTES = 16 << 10, STATUS_CLIENT_GONE = 499 };

/* Time spent waiting for the model is not the client's idleness. Setting a timeout after none restarts its clock. */
static void restart_idle_clock(struct MHD_Connection *connection)
{
    const unsigned seconds =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_TIMEOUT)->connection_timeout;
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static enum MHD_Result queue(struct MHD_Connection *connection, unsigned status, struct MHD_Response *response,
                             const reply_header *headers)
{
    if (!response)
        return MHD_NO;
    for (; headers->name; headers++)
        if (headers->value)
            MHD_add_response_header(response, headers->name, headers->value);
    const char *origin = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ORIGIN);
    if (origin && status != MHD_HTTP_FORBIDDEN) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        MHD_add_response_header(response, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ORIGIN);
    }
    restart_idle_clock(connection);
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result http_reply_text(struct MHD_Connection *connection, unsigned status, const char *text,
                                const reply_header *headers)
{
    return queue(connection, status, MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY),
                 headers);
}

enum MHD_Result http_reply_object(struct MHD_Connection *connection, unsigned status, json_t *object)
{
    char *text = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    const reply_header headers[] = {{MHD_HTTP_HEADER_CONTENT_TYPE, "application/json; charset=utf-8"}, {0}};
    const enum MHD_Result result = text ? http_reply_text(connection, status, text, headers) : MHD_NO;
    free(text);
    return result;
}

static unsigned status_of(const burro_error *err)
{
    switch (err->status) {
    case BURRO_INVALID:
    case BURRO_UNSUPPORTED:
    case BURRO_TOO_LARGE:
        return MHD_HTTP_BAD_REQUEST;
    case BURRO_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case BURRO_CANCELLED:
        return STATUS_CLIENT_GONE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

/* A client's own faults are not logged: their messages may quote its prompt. */
static json_t *describe_error(const burro_error *err)
{
    if (status_of(err) == MHD_HTTP_INTERNAL_SERVER_ERROR)
        log_line("%s", err->message);
    return json_pack("{ss}", "error", err->message);
}

enum MHD_Result http_reply_error(struct MHD_Connection *connection, const burro_error *err)
{
    return http_reply_object(connection, status_of(err), describe_error(err));
}

typedef struct {
    struct MHD_Connection *connection;
    route_reply source;
    strbuf line;
    size_t sent;
    bool is_last;
} stream;

static int append_bytes(const char *bytes, size_t size, void *line)
{
    strbuf_append(line, (str_view){bytes, size});
    return 0;
}

static void set_line(stream *s, json_t *object)
{
    strbuf_truncate(&s->line, 0);
    s->sent = 0;
    json_dump_callback(object, append_bytes, &s->line, JSON_COMPACT);
    strbuf_append_char(&s->line, '\n');
    json_decref(object);
}

static ssize_t read_stream(void *user, uint64_t position, char *buffer, size_t capacity)
{
    (void)position;
    stream *s = user;
    if (s->sent == s->line.size) {
        if (s->is_last)
            return MHD_CONTENT_READER_END_OF_STREAM;
        json_t *object = NULL;
        burro_error err;
        if (s->source.next(s->source.state, &object, &s->is_last, &err) != BURRO_OK) {
            object = describe_error(&err);
            s->is_last = true;
        }
        set_line(s, object);
        restart_idle_clock(s->connection);
    }
    const size_t size = MIN_OF(capacity, s->line.size - s->sent);
    memcpy(buffer, s->line.data + s->sent, size);
    s->sent += size;
    return (ssize_t)size;
}

static void close_stream(void *user)
{
    stream *s = user;
    s->source.close(s->source.state);
    strbuf_free(&s->line);
    free(s);
}

enum MHD_Result http_reply_route(struct MHD_Connection *connection, const route_reply *reply)
{
    json_t *first = NULL;
    bool is_last = false;
    burro_error err;
    const burro_status status = reply->next(reply->state, &first, &is_last, &err);
    if (status != BURRO_OK || !reply->is_stream) {
        reply->close(reply->state);
        return status == BURRO_OK ? http_reply_object(connection, MHD_HTTP_OK, first)
                                  : http_reply_error(connection, &err);
    }
    stream *s = xmalloc(sizeof *s);
    *s = (stream){.connection = connection, .source = *reply, .is_last = is_last};
    set_line(s, first);
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_stream, s, close_stream);
    if (!response)
        close_stream(s);
    return queue(connection, MHD_HTTP_OK, response,
                 (reply_header[]){{MHD_HTTP_HEADER_CONTENT_TYPE, "application/x-ndjson"}, {0}});
}

enum MHD_Result http_reply_forbidden(struct MHD_Connection *connection)
{
    return http_reply_text(connection, MHD_HTTP_FORBIDDEN, "", &(reply_header){0});
}
