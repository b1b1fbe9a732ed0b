/* How libcurl reaches a server in its own process, with no port and no file. A socket pair would do, but libcurl 7.88
 * calls connect() even on a socket that it is told is connected. So each request gets an abstract Unix socket, which
 * admits this process alone, and only once. */
#pragma once

#include "base/error.h"

typedef struct {
    int listener; /* readable when someone has connected; -1 once closed */
    char name[32];
} rendezvous;

/* Always call rendezvous_close. */
burro_status rendezvous_open(rendezvous *r, burro_error *err);
void rendezvous_close(rendezvous *r);

/* Takes one waiting connection. If it is this process's, gives its socket and closes the rendezvous; else -1. */
burro_status rendezvous_accept(rendezvous *r, int *socket, burro_error *err);
