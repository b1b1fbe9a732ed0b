/* Framed messages over a socket pair. Every request has a channel of its own, so closing it cancels the work, and a
 * slow reader holds up nobody else. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

typedef enum {
    FRAME_OBJECT,  /* JSON */
    FRAME_READY,   /* the model is loaded; the payload is a JSON object that says where */
    FRAME_PIECE,   /* of a reply: a JSON object; see worker.h */
    FRAME_NUMBERS, /* floats: a row for each text that was embedded or ranked */
    FRAME_TOKENS,  /* ids of 32 bits */
    FRAME_ERROR,
    FRAME_CLOSED, /* never sent: the other end is gone */
} frame_kind;

typedef struct {
    frame_kind kind;
    str_view payload; /* valid until the next channel_receive */
} frame;

/* One thread may send while another receives. */
typedef struct {
    int socket;
    strbuf inbox, outbox;
    size_t consumed; /* of the inbox */
} channel;

#define CHANNEL_CLOSED ((channel){.socket = -1})

/* Closing `one` may lose what it has sent, as for socket_pair. */
burro_status channel_open_pair(channel *one, channel *other, burro_error *err);
void channel_close(channel *c);

void channel_queue(channel *c, frame_kind kind, str_view payload);
void channel_queue_object(channel *c, frame_kind kind, const json_t *object);
void channel_queue_error(channel *c, const burro_error *err);

/* Both send what is queued, and are false if the other end is gone. The second keeps what it cannot send at once. */
bool channel_flush(channel *c);
bool channel_flush_without_waiting(channel *c);

/* Sleeps until a frame comes. FRAME_ERROR fails with the error that was sent. If the socket `client`, which may be
 * -1, hangs up first, the result is BURRO_CANCELLED. */
burro_status channel_receive(channel *c, int client, frame *out, burro_error *err);

/* The caller owns the result. */
burro_status frame_read_object(const frame *f, json_t **object, burro_error *err);
