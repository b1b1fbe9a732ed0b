/* A model's manifest: the list of its blobs, in the Docker format that Ollama uses. */
#pragma once

#include <jansson.h>

#include "store/digest.h"
#include "store/model_name.h"

/* {0} is a blob that a manifest does not have. */
typedef struct {
    digest hash;
    uint64_t size;
} blob_id;

static inline bool blob_is_named(const blob_id *blob)
{
    return blob->hash.hex[0] != '\0';
}

/* {0} is empty. */
typedef struct {
    json_t *document;
    blob_id config, weights, system, params, template; /* of several layers of one kind, the last counts */
    bool has_adapter, has_tensors;
} manifest;

/* Checks every layer's digest and size, also of those that burro does not use. */
burro_status manifest_parse(str_view text, manifest *out, burro_error *err);
burro_status manifest_read(const char *root, const model_name *name, manifest *out, burro_error *err);
void manifest_free(manifest *model);

/* Stores a manifest for `weights` by rename. It keeps all the other layers of `previous`, which may be empty. */
burro_status manifest_write(const char *root, const model_name *name, const manifest *previous, const blob_id *config,
                            const blob_id *weights, burro_error *err);
