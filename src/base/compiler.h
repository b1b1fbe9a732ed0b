/* The compiler extensions that burro relies on. */
#pragma once

#include <stddef.h>

#define PRINTF_LIKE(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
// clang-format off
#define DIVIDE_UP(a, b) (((a) + (b) - 1) / (b))
// clang-format on
#define ROUND_UP(a, b) (DIVIDE_UP(a, b) * (b))

/* True if the result does not fit `*out`. */
#define MULTIPLY_OVERFLOWS(a, b, out) __builtin_mul_overflow(a, b, out)
#define ADD_OVERFLOWS(a, b, out) __builtin_add_overflow(a, b, out)

/* A loop with a constant count, fully unrolled so that arrays indexed by it can live in registers. Unrolling under a
 * sanitizer only makes the build slow. */
#ifdef BURRO_SANITIZE
#define UNROLL_PRAGMA
#elif defined(__clang__)
#define UNROLL_PRAGMA _Pragma("unroll")
#else
#define UNROLL_PRAGMA _Pragma("GCC unroll 16")
#endif
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is being declared */
#define UNROLLED(index, count) UNROLL_PRAGMA for (size_t index = 0, index##_end = (count); index < index##_end; index++)

/* Picks lanes by index from two vectors of `type`, which must have integer lanes. */
#ifdef __clang__
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})
#endif

enum { CACHE_LINE_BYTES = 64 };
#define PREFETCH(address) __builtin_prefetch(address)

ALWAYS_INLINE void prefetch_range(const void *start, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE_BYTES)
        PREFETCH((const char *)start + offset);
}

/* A line that another core has read must first be taken from it, which a prefetch for reading does not do. On x86,
 * this is one for reading unless the file is compiled with -mprfchw. */
ALWAYS_INLINE void prefetch_for_writing(void *start, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((char *)start + offset, 1);
}

/* Tells the processor that this thread is waiting for another. */
static inline void spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
