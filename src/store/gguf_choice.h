/* Which of a repository's GGUF files a tag means. Vision projectors and importance matrices are never chosen. */
#pragma once

#include "store/hub.h"

/* Selects one model's shards, in order. `tag` is a quantisation, the end of a file's name, or NAME_DEFAULT_TAG, in any
 * letter case. BURRO_NOT_FOUND, with the tags that there are, if no file fits. */
burro_status gguf_choose(const hub_repo *repo, const char *tag, file_selection *shards, burro_error *err);

/* Whether there is any GGUF model to choose. */
bool gguf_is_offered(const hub_repo *repo);
