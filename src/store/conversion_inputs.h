/* What the result of converting a safetensors model depends on. */
#pragma once

#include "store/digest.h"

#define CONVERSION_CONFIG "config.json"
#define CONVERSION_WEIGHTS "model.safetensors"
#define CONVERSION_INDEX "model.safetensors.index.json"

/* The small files that the converter may read, relative to the folder. Ends with NULL. */
extern const char *const conversion_descriptions[];
bool conversion_reads_description(const char *name);

/* Whether it may read the file `name` as weights. Never so for a name with a slash or a leading dot. */
bool conversion_reads_weights(const char *name);

/* Starts a fingerprint with the converter's version. */
hasher conversion_fingerprint_start(void);
