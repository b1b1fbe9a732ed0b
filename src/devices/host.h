/* What this process may use of the machine's processors and memory. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Threads worth running: one for each physical core in the affinity mask, and no more than the cgroup's CPU quota
 * pays for. At least 1. */
int host_compute_threads(void);

/* Bytes that can be taken without swapping or meeting a cgroup's limit. Clean cached files count as free. */
uint64_t host_available_memory(void);

/* The same limits, from the proc and sys folders under `root`, which is "" for this machine. The quota is in whole
 * processors, at least 1, and INT_MAX if there is none. */
int host_cpu_quota_under(const char *root);
uint64_t host_available_memory_under(const char *root);
