/* The GGUF files made from safetensors folders, kept in burro's own folder as converted/FOLDER/SOURCE-MIX.gguf.
 * FOLDER is a hash of the folder's real path, and SOURCE a fingerprint of its files and of the converter. */
#pragma once

#include "weights/convert.h"

/* Gives the path of the converted `folder`, which the caller frees. If it must convert, it also removes what was
 * made from earlier states of the folder. */
burro_status conversion_cache_get(const char *folder, quantize_mix mix, progress_sink progress, char **path,
                                  burro_error *err);
