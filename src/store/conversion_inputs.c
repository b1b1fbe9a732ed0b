#include "store/conversion_inputs.h"

/* Every release converts afresh. Raise the revision when the converter's output changes between releases. */
static const char converter_version[] = BURRO_VERSION " revision 1";

bool conversion_reads_weights(const char *name)
{
    return name[0] != '.' && !strchr(name, '/') && str_ends_with(str_from(name), str_from(".safetensors"));
}

bool conversion_reads_description(const char *name)
{
    static const char *const names[] = {
        CONVERSION_CONFIG,         CONVERSION_INDEX,    "generation_config.json",
        "tokenizer.json",          "tokenizer.model",   "tokenizer_config.json",
        "special_tokens_map.json", "added_tokens.json", "chat_template.jinja",
        "chat_template.json",      "vocab.json",        "merges.txt",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

hasher conversion_fingerprint_start(void)
{
    hasher fingerprint = hasher_start(DIGEST_SHA256, 0);
    hasher_add(&fingerprint, converter_version, sizeof converter_version);
    return fingerprint;
}
