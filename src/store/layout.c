#include "store/layout.h"

#include <stdlib.h>
#include <strings.h>

#include "base/folder.h"
#include "base/settings.h"

char *layout_root(void)
{
    char *root = setting_read_shared("MODELS");
    if (!root) {
        char *user = setting_user_folder();
        root = str_format("%s/.ollama/models", user);
        free(user);
    }
    return root;
}

char *layout_blob(const char *root, const digest *sha256)
{
    return str_format("%s/blobs/sha256-%s", root, sha256->hex);
}

char *layout_pull_folder(const char *root, const model_name *name)
{
    name_text folded = model_name_text(name);
    str_make_lower(folded.text);
    return str_format("%s/blobs/burro-pull-%.16s", root, digest_of(str_from(folded.text)).hex);
}

char *layout_manifests(const char *root)
{
    return str_format("%s/manifests", root);
}

static char *manifest_as_spelled(const char *manifests, const model_name *name)
{
    return str_format("%s/%s/%s/%s/%s", manifests, name->parts[NAME_HOST], name->parts[NAME_OWNER],
                      name->parts[NAME_MODEL], name->parts[NAME_TAG]);
}

/* Ollama looks a name up by respelling each part as any stored model spells it, even an unrelated one. A second
 * spelling of a tag would therefore hide models from it, so new names are respelled in the same way.
 * Returns true, and stops, once `wanted` itself is found. */
static bool respell(const char *folder, int part, model_name *stored, model_name *wanted)
{
    if (part == NAME_PART_COUNT) {
        for (int i = 0; i < NAME_PART_COUNT; i++)
            if (strcasecmp(stored->parts[i], wanted->parts[i]) == 0)
                model_name_set(wanted, i, str_from(stored->parts[i]));
        return model_name_equal(stored, wanted);
    }
    folder_listing listing;
    burro_error ignored; /* what cannot be listed holds no model */
    folder_list(folder, &listing, &ignored);
    bool found = false;
    for (size_t i = 0; i < listing.count && !found; i++) {
        if (!model_name_set(stored, part, str_from(listing.names[i])))
            continue;
        char *inner = str_format("%s/%s", folder, listing.names[i]);
        found = respell(inner, part + 1, stored, wanted);
        free(inner);
    }
    folder_listing_free(&listing);
    return found;
}

char *layout_manifest(const char *root, const model_name *name)
{
    char *manifests = layout_manifests(root), *path = manifest_as_spelled(manifests, name);
    if (path_inspect(path, NULL) == PATH_ABSENT) {
        model_name stored, wanted = *name;
        respell(manifests, NAME_HOST, &stored, &wanted);
        free(path);
        path = manifest_as_spelled(manifests, &wanted);
    }
    free(manifests);
    return path;
}
