/* Answers on a libmicrohttpd connection whose Origin, if it has one, has been allowed. */
#pragma once

#include <microhttpd.h>

#include "server/routes.h"

typedef struct {
    const char *name, *value;
} reply_header;

/* `headers` ends with a NULL name. A header whose value is NULL is left out. */
enum MHD_Result http_reply_text(struct MHD_Connection *connection, unsigned status, const char *text,
                                const reply_header *headers);

/* Takes over `object`. */
enum MHD_Result http_reply_object(struct MHD_Connection *connection, unsigned status, json_t *object);

/* {"error": ...}, under the status that fits. */
enum MHD_Result http_reply_error(struct MHD_Connection *connection, const burro_error *err);

/* Takes over `reply`. Waits for its first object, so that an early failure still gets a status of its own. */
enum MHD_Result http_reply_route(struct MHD_Connection *connection, const route_reply *reply);

/* An empty 403, without the headers that would let a page read it. */
enum MHD_Result http_reply_forbidden(struct MHD_Connection *connection);
