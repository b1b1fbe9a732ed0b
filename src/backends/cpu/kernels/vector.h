/* Vectors of LANES 32-bit lanes, and the operations that need no instruction set of their own.
 *
 * A tier defines LANES, includes this, and then supplies:
 *   float_max, float_min  which give their second argument, or a NaN, if either is one
 *   float_multiply_add, largest_lane, lane_sum, load_fp16, store_fp16, load_bf16, store_int8
 *   load_bytes         widens an unsigned byte into each lane
 *   look_up_bytes      replaces bytes below 16 by those of a table from load_byte_table
 *   look_up_shorts     optional: the same for 16-bit numbers, in tables of up to LOOK_UP_SHORTS_LIMIT
 *   gather_words       looks up each lane of a vector in memory; only if LANES is above 4
 *   dot_pairs          adds the products of int16 pairs to each lane
 *   dot_two_pairs      optional: the same for two sums, in the order that suits the processor
 *   dot_q8, Q8_BIASED  adds the products of four Q8_0 weights and inputs; whether the weights must be made unsigned
 *   PAIRS_BEAT_FLOATS, store_int16  if dot_pairs is faster than two float_multiply_add
 *   IN_REGISTER        makes a vector opaque to the optimiser
 *   STREAM_FLOATS, END_STREAMING  if it has aligned stores that pass the caches by, and their fence
 *   REGISTERS and the tile sizes
 *   what sums_narrow.h or sums_wide.h needs, and then that file and table.h. */
#pragma once

#include "backends/cpu/kernels.h"
#include "base/half.h"

typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(4 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));

enum { VECTOR_BYTES = 4 * LANES, PANEL_VECTORS = PANEL_ROWS / LANES };

/* Makes the compiler load again what it needs later, rather than hold it in registers and spill the running sums. */
#define FORGET_LOADS() __asm__ volatile("" : : : "memory")

/* Adding this to a float below 2^22 rounds it to a whole number, which is then in the low bits. */
#define ROUNDING_MAGIC 0x1.8p23F

/* Of a constant number of bytes. Returns where to go on. */
ALWAYS_INLINE const char *prefetch_onward(const char *start, size_t bytes)
{
    UNROLLED (i, DIVIDE_UP(bytes, CACHE_LINE_BYTES))
        PREFETCH(start + i * CACHE_LINE_BYTES);
    return start + bytes;
}

ALWAYS_INLINE ints load_ints(const void *address)
{
    ints loaded;
    memcpy(&loaded, address, sizeof loaded);
    return loaded;
}

ALWAYS_INLINE floats load_floats(const float *address)
{
    floats loaded;
    memcpy(&loaded, address, sizeof loaded);
    return loaded;
}

ALWAYS_INLINE void store_floats(float *address, floats stored)
{
    memcpy(address, &stored, sizeof stored);
}

ALWAYS_INLINE ints all_ints(int32_t number)
{
    return (ints){0} + number;
}

ALWAYS_INLINE floats all_floats(float number)
{
    return number - (floats){0}; /* unlike adding 0, this leaves -0 alone, so it costs nothing */
}

ALWAYS_INLINE ints broadcast_word(const void *address)
{
    int32_t word;
    memcpy(&word, address, sizeof word);
    return all_ints(word);
}

ALWAYS_INLINE floats to_floats(ints numbers)
{
    return __builtin_convertvector(numbers, floats);
}

ALWAYS_INLINE floats choose(ints mask, floats where_set, floats otherwise)
{
    return (floats)((mask & (ints)where_set) | (~mask & (ints)otherwise));
}

/* Moves the field of `width` bits that starts at bit `from` of each byte to bit `to`, and clears the rest. */
ALWAYS_INLINE ints byte_field(ints bytes, size_t from, size_t width, size_t to)
{
    const words moved = from >= to ? (words)bytes >> (from - to) : (words)bytes << (to - from);
    return (ints)(moved & EACH_BYTE(((1U << width) - 1) << to));
}

#if LANES == 4
ALWAYS_INLINE ints gather_words(const uint32_t *table, const ints *indices)
{
    return (ints)(words){table[(*indices)[0]], table[(*indices)[1]], table[(*indices)[2]], table[(*indices)[3]]};
}
#endif

ALWAYS_INLINE ints add_to_bytes(ints bytes, int number)
{
    typedef uint8_t unsigned_bytes __attribute__((vector_size(VECTOR_BYTES)));
    return (ints)((unsigned_bytes)bytes + (uint8_t)number);
}

/* Byte `index` of each lane, with its sign. */
ALWAYS_INLINE ints signed_byte(ints bytes, size_t index)
{
    return (ints)((words)bytes << (24 - 8 * index)) >> 24;
}
