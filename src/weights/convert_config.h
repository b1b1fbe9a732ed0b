/* config.json, read as transformers reads it, and the GGUF keys that say the same. */
#pragma once

#include "base/limits.h"
#include "weights/convert_families.h"
#include "weights/gguf_writer.h"

typedef struct {
    const source_family *family;
    unsigned parts;
    size_t extents[EXTENT_COUNT];
    size_t layers, heads, kv_heads, experts_used;
    size_t window; /* 0 if attention sees the whole context */
    bool tied, normalize_expert_weights;
    double epsilon, rope_base;
    double rope_linear_factor;               /* 0 if there is none */
    size_t rope_factor_count;                /* 0, or one for each frequency */
    float rope_factors[LIMIT_HEAD_SIZE / 2]; /* each frequency is divided by its factor */
} source_config;

/* Fails on any setting that would make the converted model compute something else than the original. */
burro_status source_config_read(const char *folder, source_config *config, burro_error *err);

void source_config_add_keys(const source_config *config, gguf_writer *writer);
