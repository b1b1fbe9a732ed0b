/* How close to this machine a network address is. A server may send burro on only to its own scope or the public. */
#pragma once

#include <uv.h>

typedef enum { SCOPE_PUBLIC, SCOPE_PRIVATE, SCOPE_LINK_LOCAL, SCOPE_LOOPBACK } address_scope;

address_scope address_scope_of(const struct sockaddr *address);

/* For the host of a URL, with no look-up: any name but localhost counts as public. */
address_scope address_scope_of_host(const char *host);
