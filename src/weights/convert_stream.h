/* Produces the bytes of a plan's tensors on every core, and hands them over in order. */
#pragma once

#include "weights/convert_plan.h"

/* `stage` is the status that `progress` sees. */
burro_status convert_stream(const convert_plan *plan, byte_sink out, progress_sink progress, const char *stage,
                            burro_error *err);
