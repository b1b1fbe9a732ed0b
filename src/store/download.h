/* Fetching a file whose size and hash are known beforehand. */
#pragma once

#include "store/http.h"
#include "store/manifest.h"

/* Completes the file at `path`, going on from whatever an earlier run left there. On success it has the expected
 * size and hash and is on the disk. After a failure it holds what is worth resuming, or is gone.
 * Sets the byte counts of `progress`. */
burro_status download_file(http_client *client, const char *url, const blob_id *expected, const char *path,
                           stage *progress, burro_error *err);
