/* Hashes a file on a thread of its own while it grows, so that a download waits neither for the hash of what arrives
 * nor for that of what an earlier run left. */
#pragma once

#include "base/stage.h"
#include "store/digest.h"

typedef struct file_hasher file_hasher;

/* `file` will come to hold `size` bytes, and must stay open until file_hasher_stop. */
burro_status file_hasher_start(int file, digest_kind kind, uint64_t size, file_hasher **started, burro_error *err);

/* Says that the first `size` bytes are in the file. */
void file_hasher_offer(file_hasher *follower, uint64_t size);

/* Waits for the hash of the whole file, which must be complete. */
burro_status file_hasher_wait(file_hasher *follower, stage *progress, digest *result, burro_error *err);
void file_hasher_stop(file_hasher *follower);
