#include "store/conversion_inputs.h"

#include "base/folder.h"
#include "weights/convert_pooling.h"

/* Every release converts afresh. Raise the revision when the converter's output changes between releases. */
static const char converter_version[] = BURRO_VERSION " revision 3";

const char *const conversion_descriptions[] = {
    CONVERSION_CONFIG,
    CONVERSION_INDEX,
    "generation_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/tool_use.jinja",
    POOLING_MODULES_FILE,
    POOLING_SETTINGS_FILE,
    POOLING_LENGTH_FILE,
    (POOLING_DENSE_UP "/" CONVERSION_CONFIG),
    (POOLING_DENSE_UP "/" CONVERSION_WEIGHTS),
    (POOLING_DENSE_DOWN "/" CONVERSION_CONFIG),
    (POOLING_DENSE_DOWN "/" CONVERSION_WEIGHTS),
    NULL,
};

bool conversion_reads_weights(const char *name)
{
    return name[0] != '.' && !strchr(name, '/') && path_is_literal(name) &&
           str_ends_with(str_from(name), str_from(".safetensors"));
}

bool conversion_reads_description(const char *name)
{
    for (const char *const *known = conversion_descriptions; *known; known++)
        if (strcmp(name, *known) == 0)
            return true;
    return false;
}

hasher conversion_fingerprint_start(void)
{
    hasher fingerprint = hasher_start(DIGEST_SHA256, 0);
    hasher_add(&fingerprint, converter_version, sizeof converter_version);
    return fingerprint;
}
