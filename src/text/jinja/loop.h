/* The `for` statement and its `loop` variable. */
#pragma once

#include "text/jinja/interpreter.h"

typedef struct loop loop;

/* The result is that of the `else` block, whose `break` belongs to an outer loop. */
flow loop_run(render *r, frame *f, const statement *s, value iterable, int64_t depth);

/* `loop(items)` in a recursive loop. */
value loop_recurse(render *r, const loop *state, const arguments *given);

/* Absent if there is no such attribute. */
value loop_attribute(render *r, loop *state, str_view name);
