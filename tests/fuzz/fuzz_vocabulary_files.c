/* Reads the input as tokenizer.json if it is JSON, and otherwise as tokenizer.model. */
#include "weights/convert_vocabulary_draft.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    burro_error err;
    vocabulary_draft draft;
    json_t *root = json_loadb((const char *)data, size, 0, NULL);
    draft_create(300, &draft, &err);
    if (root)
        draft_read_tokenizer_json(&draft, root, &err);
    else
        draft_read_sentencepiece(&draft, (str_view){(const char *)data, size}, &err);
    draft_free(&draft);
    json_decref(root);
    return 0;
}
