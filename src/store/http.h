/* GET requests to one server, the client's home, and to wherever it sends them on.
 *
 * The token goes to the home's scheme, host and port alone. A home that speaks HTTPS cannot lead to plain HTTP, and
 * no home can lead to a loopback, link-local or private address unless it has such an address itself. */
#pragma once

#include "base/stage.h"
#include "weights/convert.h"

typedef struct http_client http_client;

/* `token` may be NULL. A transfer that all but stops for `stall_seconds` counts as dropped. */
burro_status http_client_open(const char *home_url, const char *token, double stall_seconds, http_client **client,
                              burro_error *err);
void http_client_close(http_client *client);

typedef struct {
    const char *url;
    byte_sink body;
    stage *progress; /* reported, not advanced */
    /* A file of known size is fetched from `offset` on and resumed when it drops; `body` receives each byte from
     * there to the end exactly once. With a `size` of 0 the reply can have any length and is not resumed. */
    uint64_t offset, size;
} http_request;

/* Follows redirects, and tries again a few times after failures that may pass. */
burro_status http_get(http_client *client, const http_request *request, burro_error *err);

/* The status with which the home refused the last request, or 0 if it did not. */
long http_refusal(const http_client *client);

/* A header of the last reply, or NULL. Valid until the next call on the client. */
const char *http_header(const http_client *client, const char *name);
