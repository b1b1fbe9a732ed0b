/* SHA-256 on a second thread, so that reading or writing gigabytes does not wait for their hash. */
#pragma once

#include "store/digest.h"

typedef struct background_hasher background_hasher;

background_hasher *background_hasher_start(void);
void background_hasher_add(background_hasher *h, const void *bytes, size_t size);

/* Frees `h`. */
digest background_hasher_finish(background_hasher *h);
