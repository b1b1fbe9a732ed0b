/* The server's handle on one `burro worker`. Threads may share it. */
#pragma once

#include "server/channel.h"
#include "store/resolve.h"

typedef struct worker_process worker_process;

typedef struct {
    const char *executable;
    const model_files *files;
    const char *device; /* may be NULL */
    int threads;        /* 0 is automatic */
} worker_command;

/* Returns at once, while the model loads. */
burro_status worker_process_start(const worker_command *command, worker_process **out, burro_error *err);

/* Ends the process, waits for that, and frees the handle. */
void worker_process_stop(worker_process *w);

/* Opens a channel for one request. If the worker is dead, the channel reads as closed. */
burro_status worker_process_connect(worker_process *w, channel *out, burro_error *err);

/* For a worker that closed a channel too early: waits for its end, and gives the error that says how it died. */
burro_status worker_process_explain_death(worker_process *w, burro_error *err);
