/* The process that holds one model. The server passes it a channel for each request, and sends a job (job.h) down that.
 *
 * The answer is FRAME_READY, any number of FRAME_PIECE, and a FRAME_OBJECT that sums up. A piece has any of "thinking",
 * "text", "tool_calls" and "logprobs", as in chat_event, the number of "tokens" since the last, and the first has
 * "prompt_tokens". Embeddings come as one FRAME_NUMBERS in place of pieces, and ids that were asked for as one
 * FRAME_TOKENS. FRAME_READY comes again when the model is placed anew. FRAME_ERROR ends it early; in place of
 * FRAME_READY it means that the model did not load, or that its device has failed since. FRAME_READY, and the summary's
 * "whereabouts", have "placement", "devices", "context" and "most_context", and perhaps "notice" and "spare_gpu_bytes".
 */
#pragma once

#include "engine/placement.h"

/* Starts a line of a worker's stderr that goes on as for placement_options.on_use. */
#define WORKER_KERNELS_LINE "burro's kernels: "

/* Start the error of a worker that has given up on a driver. */
#define WORKER_HANG_WORDS "the GPU's driver gave no answer"

static inline bool worker_kernels_are_a_gpus(const char *kernels)
{
    return strchr(kernels, ':') != NULL;
}

/* Takes channels from the handover line `control`, and returns when the server has closed it or died. Threads that use
 * the other arguments are left running, so the process must then exit without freeing them. */
burro_status worker_serve(int control, const char *const *paths, size_t path_count, const placement_options *options,
                          burro_error *err);
