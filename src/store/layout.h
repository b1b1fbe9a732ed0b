/* Where things are in the store, which has Ollama's layout: manifests/HOST/OWNER/MODEL/TAG and blobs/sha256-HEX.
 * Each function returns a path that the caller frees. */
#pragma once

#include "store/digest.h"
#include "store/model_name.h"

/* BURRO_MODELS, OLLAMA_MODELS or ~/.ollama/models. It may not exist yet. */
char *layout_root(void);

char *layout_blob(const char *root, const digest *sha256);

/* The folder for an unfinished pull of `name`. It lies among the blobs, so that a rename always reaches them. */
char *layout_pull_folder(const char *root, const model_name *name);

char *layout_manifests(const char *root);

/* The manifest of `name` in whatever letter case it is stored, or else where a new one belongs. */
char *layout_manifest(const char *root, const model_name *name);
