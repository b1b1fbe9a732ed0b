#include "store/manifest.h"

#include <stdlib.h>

#include "base/files.h"
#include "base/folder.h"
#include "base/limits.h"
#include "base/os.h"
#include "base/utf8.h"
#include "store/layout.h"

#define MANIFEST_TYPE "application/vnd.docker.distribution.manifest.v2+json"
#define CONFIG_TYPE "application/vnd.docker.container.image.v1+json"
#define LAYER_TYPE(kind) "application/vnd.ollama.image." kind

static burro_status parse_blob_id(json_t *entry, blob_id *blob, burro_error *err)
{
    str_view spelled = {0};
    json_int_t size = 0;
    if (json_unpack(entry, "{s:s%, s:I}", "digest", &spelled.data, &spelled.size, "size", &size) != 0 || size < 0)
        return error_set(err, BURRO_CORRUPT, "a layer has no digest or no size");
    /* Ollama also takes the spelling of the blob's file name. */
    const bool has_prefix =
        str_starts_with(spelled, str_from(DIGEST_PREFIX)) || str_starts_with(spelled, str_from("sha256-"));
    if (!has_prefix || !digest_parse(DIGEST_SHA256, str_skip(spelled, strlen(DIGEST_PREFIX)), &blob->hash))
        return error_set(err, BURRO_CORRUPT, "\"%.*s\" is not a SHA-256 digest", STR_ARG(spelled));
    blob->size = (uint64_t)size;
    return BURRO_OK;
}

static bool has_type(const json_t *layer, const char *type)
{
    const char *actual = json_string_value(json_object_get(layer, "mediaType"));
    return actual && strcmp(actual, type) == 0;
}

static burro_status parse_layers(manifest *model, burro_error *err)
{
    json_t *layers = json_object_get(model->document, "layers"), *layer = NULL;
    if (!json_is_array(layers) && !json_is_null(layers)) /* a cloud model's are null */
        return error_set(err, BURRO_CORRUPT, "it has no list of layers");
    TRY(parse_blob_id(json_object_get(model->document, "config"), &model->config, err));
    size_t index = 0;
    json_array_foreach (layers, index, layer) {
        blob_id blob;
        TRY(parse_blob_id(layer, &blob, err));
        if (has_type(layer, LAYER_TYPE("model")))
            model->weights = blob;
        else if (has_type(layer, LAYER_TYPE("system")))
            model->system = blob;
        else if (has_type(layer, LAYER_TYPE("params")))
            model->params = blob;
        else if (has_type(layer, LAYER_TYPE("template")) || has_type(layer, LAYER_TYPE("prompt")))
            model->template = blob;
        model->has_adapter |= has_type(layer, LAYER_TYPE("adapter"));
        model->has_tensors |= has_type(layer, LAYER_TYPE("tensor"));
    }
    return BURRO_OK;
}

burro_status manifest_parse(str_view text, manifest *out, burro_error *err)
{
    *out = (manifest){0};
    if (text.size > LIMIT_MANIFEST_BYTES)
        return error_set(err, BURRO_CORRUPT, "it is larger than %s", str_size(LIMIT_MANIFEST_BYTES).text);
    text = utf8_skip_bom(text);
    json_error_t problem;
    out->document = json_loadb(text.data, text.size, 0, &problem);
    if (!out->document)
        return error_set(err, BURRO_CORRUPT, "it is not JSON: %s", problem.text);
    const burro_status status = parse_layers(out, err);
    if (status != BURRO_OK)
        manifest_free(out);
    return status;
}

burro_status manifest_read(const char *root, const model_name *name, manifest *out, burro_error *err)
{
    *out = (manifest){0};
    char *path = layout_manifest(root, name);
    os_mapping file;
    burro_status status = os_map_file(path, &file, err);
    if (status == BURRO_OK && manifest_parse((str_view){file.data, file.size}, out, err) != BURRO_OK)
        status = error_prefix(err, "the manifest %s is damaged; delete it, then fetch or create the model again", path);
    os_unmap_file(&file);
    free(path);
    return status;
}

void manifest_free(manifest *model)
{
    json_decref(model->document);
    *model = (manifest){0};
}

static json_t *describe_blob(const char *type, const blob_id *blob)
{
    return json_pack("{s:s, s:s, s:I}", "mediaType", type, "digest", digest_spell(&blob->hash).text, "size",
                     (json_int_t)blob->size);
}

static char *compose(const manifest *previous, const blob_id *config, const blob_id *weights)
{
    json_t *layers = json_pack("[o]", describe_blob(LAYER_TYPE("model"), weights)), *layer = NULL;
    const json_t *previous_layers = json_object_get(previous->document, "layers");
    size_t index = 0;
    json_array_foreach (previous_layers, index, layer)
        if (!has_type(layer, LAYER_TYPE("model")))
            json_array_append(layers, layer);
    json_t *document = json_pack("{s:i, s:s, s:o, s:o}", "schemaVersion", 2, "mediaType", MANIFEST_TYPE, "config",
                                 describe_blob(CONFIG_TYPE, config), "layers", layers);
    char *text = json_dumps(document, JSON_COMPACT);
    json_decref(document);
    return text;
}

static burro_status write_staged(staged_file *file, const char *text, const char *path, burro_error *err)
{
    TRY(staged_file_write(file, text, strlen(text), err));
    TRY(folder_make_for(path, err));
    return staged_file_commit(file, path, err);
}

burro_status manifest_write(const char *root, const model_name *name, const manifest *previous, const blob_id *config,
                            const blob_id *weights, burro_error *err)
{
    char *text = compose(previous, config, weights), *path = layout_manifest(root, name);
    /* Staged at the top, where Ollama does not take it for a manifest. */
    char *top = layout_manifests(root);
    staged_file file;
    burro_status status = staged_file_open(top, &file, err);
    if (status == BURRO_OK)
        status = write_staged(&file, text, path, err);
    staged_file_close(&file);
    free(top);
    free(path);
    free(text);
    return status;
}
