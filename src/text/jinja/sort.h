/* Python's sort. qsort will not do: it is not stable, and a comparison that fails must be able to jump out. */
#pragma once

#include "text/jinja/value.h"

/* A copy of `items` in the order of their `keys`. Items with equal keys keep their order. */
const value *sort_by_keys(render *r, const value *items, const value *keys, size_t count, bool descending);
