/* What the result of converting a safetensors model depends on. */
#pragma once

#include "store/digest.h"

#define CONVERSION_CONFIG "config.json"
#define CONVERSION_WEIGHTS "model.safetensors"
#define CONVERSION_INDEX "model.safetensors.index.json"

/* Whether the converter may read the file `name` of a folder: as weights, or as one of the small files beside them.
 * Neither holds for a name with a slash or a leading dot. */
bool conversion_reads_weights(const char *name);
bool conversion_reads_description(const char *name);

/* Starts a fingerprint with the converter's version. */
hasher conversion_fingerprint_start(void);
