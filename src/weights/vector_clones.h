#pragma once

#include <string.h> /* defines __GLIBC__ */

/* Compiles a function once for each vector width; the loader picks the widest that the CPU has. Peeling keeps the sums
 * of a short loop in registers. Clang 14 cannot call such a function from another file. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTOR_CLONES __attribute__((target_clones("avx512f", "avx2", "default"), optimize("peel-loops")))
#else
#define VECTOR_CLONES
#endif
