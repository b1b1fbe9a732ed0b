/* Keeps web pages from using a server on the machine that shows them. */
#pragma once

#include <stdbool.h>

/* `extra_origins` is OLLAMA_ORIGINS, a comma list in which * is a wildcard; or NULL. */
bool access_allows_origin(const char *origin, const char *extra_origins);

/* For a server on loopback: a Host header that is not this machine's comes from a page that has rebound its name. */
bool access_allows_host(const char *host);
