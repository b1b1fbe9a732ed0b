#pragma once

#include <uv.h>

#include "base/error.h"

static inline burro_status thread_start(uv_thread_t *thread, uv_thread_cb function, void *user, burro_error *err)
{
    if (uv_thread_create(thread, function, user) == 0)
        return BURRO_OK;
    return error_set(err, BURRO_NO_MEMORY,
                     "out of memory or of processes: cannot start a thread; check `ulimit -v` and `ulimit -u`");
}
