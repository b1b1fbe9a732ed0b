/* The reporting side of base/progress.h: one stage of long work. */
#pragma once

#include "base/error.h"
#include "base/os.h"
#include "base/progress.h"

typedef struct {
    progress_sink sink;
    progress_event event;
    double next_report;
} stage;

static inline stage stage_named(progress_sink sink, const char *status)
{
    return (stage){.sink = sink, .event.status = status};
}

/* Fails if the caller cancels. */
static inline burro_status stage_report(stage *work, burro_error *err)
{
    if (work->sink.report && !work->sink.report(work->sink.user, &work->event))
        return error_set(err, BURRO_CANCELLED, "cancelled");
    return BURRO_OK;
}

/* For inner loops: reports at most twenty times a second. */
static inline burro_status stage_tick(stage *work, burro_error *err)
{
    const double now = os_seconds();
    if (now < work->next_report)
        return BURRO_OK;
    work->next_report = now + 0.05;
    return stage_report(work, err);
}
