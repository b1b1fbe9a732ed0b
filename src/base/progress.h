/* How long work tells its caller where it is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *status;        /* such as "pulling manifest"; a new text starts a new stage */
    const char *digest;        /* of the blob in transfer, or NULL */
    uint64_t completed, total; /* in bytes; both 0 for a stage without a size */
} progress_event;

/* `report` is called often, also while nothing advances, on the caller's thread. It may be NULL. Returning false
 * cancels the work, which then fails with BURRO_CANCELLED. */
typedef struct {
    bool (*report)(void *user, const progress_event *event);
    void *user;
} progress_sink;
