/* The process that holds one model. The server passes it a channel for each request, and sends a job down that:
 *
 *   "messages"        to render with the chat template, or
 *   "raw"             text to use as it is; with neither, the job only waits for the model
 *   "variables"       for the template
 *   "earlier_tokens"  to put first
 *   "options"         see options.h
 *   "has_go_template", "may_drop_turns", "wants_tokens", "wants_ceiling"
 *
 * The answer is FRAME_READY, any number of FRAME_TEXT, and a FRAME_OBJECT that sums up. FRAME_ERROR ends it early; in
 * place of FRAME_READY it means that the model did not load. */
#pragma once

#include "base/error.h"

/* Takes channels from the socket `control`, and returns when the server has closed it or died. Threads that use the
 * other arguments are left running, so the process must then exit without freeing them. */
burro_status worker_serve(int control, const char *const *paths, size_t path_count, const burro_model_options *options,
                          burro_error *err);
