#include "store/http.h"

#include <stdio.h>
#include <strings.h>

#include "base/limits.h"
#include "base/memory.h"
#include "store/http_attempt.h"

enum {
    FRUITLESS_TRIES = 4,      /* in a row, before giving up */
    FRUITFUL_BYTES = 4 << 10, /* a try that gets this much further starts the count again */
    FIRST_PAUSE_MILLISECONDS = 250,
    PAUSE_STEP_MILLISECONDS = 50,
};

/* Takes only HTTP and HTTPS. libcurl gives each spelling of a numeric address its usual form. */
static bool parse_origin(const char *url, http_origin *origin)
{
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    const bool valid = curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
                       curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                       curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                       curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                       (strcasecmp(scheme, "http") == 0 || strcasecmp(scheme, "https") == 0) &&
                       strlen(host) < sizeof origin->host;
    if (valid) {
        snprintf(origin->host, sizeof origin->host, "%s", host);
        origin->port = (unsigned)strtoul(port, NULL, 10);
        origin->secure = strcasecmp(scheme, "https") == 0;
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return valid;
}

static bool is_home(const http_client *client, const http_origin *origin)
{
    const http_origin *home = &client->home;
    return origin->secure == home->secure && origin->port == home->port && strcasecmp(origin->host, home->host) == 0;
}

static void start_libcurl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

burro_status http_client_open(const char *home_url, const char *token, double stall_seconds, http_client **client,
                              burro_error *err)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, start_libcurl);
    *client = NULL;
    http_client opened = {.stall_seconds = stall_seconds};
    if (!parse_origin(home_url, &opened.home))
        return error_set(err, BURRO_INVALID, "not a URL that starts with https:// or http://");
    opened.home_scope = address_scope_of_host(opened.home.host);
    opened.curl = curl_easy_init();
    if (!opened.curl)
        return error_set(err, BURRO_NO_MEMORY, "cannot start libcurl");
    if (token) {
        char *header = str_format("Authorization: Bearer %s", token);
        opened.authorization = curl_slist_append(NULL, header);
        free(header);
    }
    *client = xmalloc(sizeof opened);
    **client = opened;
    return BURRO_OK;
}

void http_client_close(http_client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->authorization);
    free(client);
}

long http_refusal(const http_client *client)
{
    return client->refusal;
}

const char *http_header(const http_client *client, const char *name)
{
    struct curl_header *header = NULL;
    return curl_easy_header(client->curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : NULL;
}

/* An address that is written out is judged here, since a proxy would hide it. Names are judged on connecting. */
static burro_status aim(http_attempt *attempt, const char *url, burro_error *err)
{
    const http_client *client = attempt->client;
    attempt->url = url;
    if (!parse_origin(url, &attempt->origin))
        return error_set(err, BURRO_NETWORK, "refusing to follow the hub to something that is not an HTTP URL");
    const char *host = attempt->origin.host;
    if (client->home.secure && !attempt->origin.secure)
        return error_set(err, BURRO_NETWORK, "refusing to follow the hub from HTTPS to plain HTTP on %s", host);
    const address_scope scope = address_scope_of_host(host);
    if (scope != SCOPE_PUBLIC && scope != client->home_scope)
        return error_set(err, BURRO_NETWORK, "refusing to follow the hub to %s, which is a local address", host);
    attempt->authorize &= is_home(client, &attempt->origin); /* once lost, also for a redirect back */
    return BURRO_OK;
}

static burro_status judge_reply(http_attempt *attempt, burro_error *err)
{
    const long status = attempt->reply_status;
    if (status == 200 || status == 206)
        return BURRO_OK;
    attempt->transient = status == 408 || status == 429 || status >= 500;
    if (is_home(attempt->client, &attempt->origin))
        attempt->client->refusal = status;
    return error_set(err, BURRO_NETWORK, "%s answered with HTTP status %ld", attempt->origin.host, status);
}

static burro_status follow_redirects(http_attempt *attempt, burro_error *err)
{
    char *url = str_copy(str_from(attempt->request->url));
    attempt->authorize = true;
    attempt->client->refusal = 0;
    burro_status status = BURRO_OK;
    for (int redirects = 0; status == BURRO_OK; redirects++) {
        attempt->transient = false;
        if ((status = aim(attempt, url, err)) != BURRO_OK || (status = http_attempt_run(attempt, err)) != BURRO_OK)
            break;
        const char *next = NULL;
        curl_easy_getinfo(attempt->client->curl, CURLINFO_REDIRECT_URL, &next);
        if (attempt->reply_status / 100 != 3 || !next) {
            status = judge_reply(attempt, err);
            break;
        }
        if (redirects == LIMIT_REDIRECTS)
            status = error_set(err, BURRO_NETWORK, "the hub redirects more than %d times", LIMIT_REDIRECTS);
        free(url);
        url = str_copy(str_from(next));
    }
    free(url);
    return status;
}

static burro_status pause_for(unsigned milliseconds, stage *progress, burro_error *err)
{
    for (unsigned waited = 0; waited < milliseconds; waited += PAUSE_STEP_MILLISECONDS) {
        TRY(stage_tick(progress, err));
        uv_sleep(PAUSE_STEP_MILLISECONDS);
    }
    return BURRO_OK;
}

burro_status http_get(http_client *client, const http_request *request, burro_error *err)
{
    http_attempt attempt = {.client = client, .request = request, .delivered = request->offset};
    for (unsigned fruitless = 0;;) {
        const uint64_t before = attempt.delivered;
        /* Each try starts at the home, which signs a fresh link in case the last has expired. */
        const burro_status status = follow_redirects(&attempt, err);
        if (status == BURRO_OK || !attempt.transient || (request->size == 0 && attempt.delivered > 0))
            return status;
        if (request->size > 0 && attempt.delivered == request->size)
            return BURRO_OK;
        fruitless = attempt.delivered - before >= FRUITFUL_BYTES ? 0 : fruitless + 1;
        if (fruitless == FRUITLESS_TRIES)
            return status;
        if (fruitless > 0)
            TRY(pause_for(FIRST_PAUSE_MILLISECONDS << (fruitless - 1), request->progress, err));
    }
}
