/* Where a server listens and where its clients find it: OLLAMA_HOST. */
#pragma once

#include "base/error.h"

#define DEFAULT_ADDRESS "127.0.0.1:11434"

typedef struct {
    bool is_https;
    char host[256]; /* in lower case; an IPv6 address is in brackets */
    int port;
    char path[256]; /* without a slash at the end */
} address;

/* Reads [scheme://]host[:port][/path]. With no port it is 11434, or the scheme's own. With no host, 0.0.0.0. */
burro_status address_parse(const char *text, address *out, burro_error *err);

/* Reads BURRO_HOST or OLLAMA_HOST, or else DEFAULT_ADDRESS. `is_set` may be NULL. */
burro_status address_from_settings(address *out, bool *is_set, burro_error *err);

/* The caller frees it. */
char *address_url(const address *a);

/* Whether a server at this numeric address can be reached from other machines. */
bool address_is_exposed(const address *a);

/* Opens a listening socket, and replaces the host and port by the numbers that it is bound to. */
burro_status address_listen(address *a, int *listener, burro_error *err);
