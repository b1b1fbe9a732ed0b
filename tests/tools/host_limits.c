/* Prints the threads for this machine, then the CPU quota and available memory under the root folder given. */
#include <inttypes.h>
#include <stdio.h>

#include "devices/host.h"

int main(int argc, char **argv)
{
    const char *root = argc > 1 ? argv[1] : "";
    printf("%d %d %" PRIu64 "\n", host_compute_threads(), host_cpu_quota_under(root),
           host_available_memory_under(root));
    return 0;
}
