/* A program on the back end that was chosen for it. */
#pragma once

#include "backends/backend.h"

typedef struct {
    program program;
    const backend_class *class;
    backend *backend;
    backend_options options;
    size_t working_bytes; /* kept free for activations */
    char *notice;         /* why a faster tier is not used, or NULL */
    double *op_seconds;   /* spent in each op so far */
    step batch;
} runner;

/* `r` starts as {0}, and needs runner_close even after a failure. */
burro_status runner_open(runner *r, const gguf_file *file, const burro_model_options *options, burro_error *err);
void runner_close(runner *r);

/* Runs `batch`; as backend_class.run. */
bool runner_run(runner *r, backend_interrupt interrupt);
float *runner_logits(runner *r, size_t output);
