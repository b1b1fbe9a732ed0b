/* Shows a download or conversion on stderr: a bar with rate and time left on a terminal, else a few plain lines. */
#pragma once

#include "base/progress.h"

/* {0} is ready for use. */
typedef struct {
    char *status; /* of the stage on show, or NULL */
    uint64_t completed, total;
    double drawn_at, sampled_at;
    uint64_t sampled_bytes;
    double rate; /* bytes a second */
    unsigned quarters_shown;
} progress_bar;

/* The sink cancels the work while an interrupt is pending (cli/interrupt.h). */
progress_sink progress_bar_sink(progress_bar *bar);

/* Always call it, before anything else is printed. */
void progress_bar_finish(progress_bar *bar);
