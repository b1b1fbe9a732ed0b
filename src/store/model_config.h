/* A manifest's config blob, from which Ollama lists a model's family, size and quantisation. */
#pragma once

#include "store/manifest.h"

/* Describes the stored `weights` in the object `config`, whose other keys stay. `source` is the fingerprint of what
 * the weights were made from, by which a later pull can tell that nothing has changed. */
burro_status model_config_describe(json_t *config, const char *root, const blob_id *weights, const digest *source,
                                   burro_error *err);

bool model_config_has_source(const json_t *config, const blob_id *weights, const digest *source);
