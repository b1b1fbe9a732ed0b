/* What a route that takes JSON receives and gives. Routes know nothing of the HTTP library. */
#pragma once

#include "server/chat.h"

typedef struct {
    const chat_service *service;
    const json_t *body;
    int client; /* the connection's socket, to watch for a hang-up */
} route_request;

/* A reply, pulled one object at a time on the connection's own thread, so `next` may sleep. */
typedef struct {
    burro_status (*next)(void *state, json_t **object, bool *is_last, burro_error *err);
    void (*close)(void *state);
    void *state;
    bool is_stream; /* otherwise the first object is the last */
} route_reply;

burro_status route_generate(const route_request *request, route_reply *reply, burro_error *err);
burro_status route_chat(const route_request *request, route_reply *reply, burro_error *err);
burro_status route_pull(const route_request *request, route_reply *reply, burro_error *err);
