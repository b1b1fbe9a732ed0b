/* A manifest has one layer of weights: of several, Ollama would load only the last. So shards are stored joined. */
#pragma once

#include "weights/convert.h"
#include "weights/gguf.h"

/* Writes `model` as one GGUF file with the same keys and tensors, less the keys that describe the split. */
burro_status shard_merge(const gguf_file *model, byte_sink out, progress_sink progress, burro_error *err);
