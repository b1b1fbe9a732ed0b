/* The tokenizer's part of a conversion. */
#pragma once

#include "weights/gguf_writer.h"

/* Adds the tokenizer.* keys, the chat template among them, from the tokenizer files and generation_config.json in
 * `folder`. The vocabulary is padded to `embedding_rows` tokens, and it is an error if it has more. */
burro_status convert_vocabulary(const char *folder, size_t embedding_rows, gguf_writer *writer, burro_error *err);
