#include "text/jinja/sort.h"

#include "text/jinja/render.h"

/* A merge sort of positions, from the bottom up. */
const value *sort_by_keys(render *r, const value *items, const value *keys, size_t count, bool descending)
{
    uint32_t *order = heap_allocate(r, 2 * count * sizeof *order), *merged = order + count;
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)i;
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t start = 0; start < count; start += 2 * width) {
            const size_t middle = MIN_OF(start + width, count), end = MIN_OF(middle + width, count);
            for (size_t left = start, right = middle, next = start; next < end; next++) {
                bool takes_right = left == middle;
                if (left < middle && right < end) {
                    const value a = keys[order[left]], b = keys[order[right]];
                    takes_right = descending ? value_precedes(r, a, b, false) : value_precedes(r, b, a, false);
                }
                merged[next] = order[takes_right ? right++ : left++];
            }
        }
        memcpy(order, merged, count * sizeof *order);
    }
    value *sorted = heap_values(r, count);
    for (size_t i = 0; i < count; i++)
        sorted[i] = items[order[i]];
    return sorted;
}
