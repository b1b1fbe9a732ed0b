/* config.json, read as transformers reads it, and the GGUF keys that say the same. */
#pragma once

#include "base/limits.h"
#include "weights/convert_families.h"
#include "weights/gguf_writer.h"

/* A tensor that config.json gives: what each of RoPE's frequencies is divided by. */
typedef struct {
    const char *name;
    float values[LIMIT_HEAD_SIZE / 2];
} rope_factors;

struct source_config {
    const source_family *family;
    unsigned parts;
    unsigned layer_parts[LIMIT_LAYERS]; /* what each layer has beside those */
    size_t extents[EXTENT_COUNT];
    size_t layers, heads, kv_heads, experts_used;
    size_t delta_key_heads, delta_key_size;
    size_t dense_layers, predicting_layers; /* before the layers with experts, and after all others */
    unsigned prediction_parts;              /* as layer_parts, of a prediction head */
    bool keeps_prediction_head;
    size_t expert_groups, expert_groups_used;
    size_t window;        /* 0 if attention sees the whole context */
    size_t window_period; /* if not 0, the last layer of each period has no window */
    struct {
        size_t window_head_size, window_kv_heads, borrowing_layers;
        bool keys_are_values, doubles_feed_forward;
    } gemma4;
    bool tied, normalize_expert_weights;
    double epsilon;

    size_t rope_dimensions, original_context;
    const char *rope_scaling; /* GGUF's name for it, or NULL */
    bool yarn_is_unrounded;
    rope_factors rope_factors[2];
    size_t rope_factor_sets;

    struct {
        const char *key; /* in GGUF */
        double value;
    } numbers[16];
    size_t number_count;
};

/* Fails on any setting that would make the converted model compute something else than the original. */
burro_status source_config_read(const char *folder, source_config *config, burro_error *err);

source_config source_config_of_layer(const source_config *config, size_t layer);

void source_config_add_keys(const source_config *config, gguf_writer *writer);

typedef struct {
    char text[64];
} gguf_key;

/* `name` after the architecture's. */
gguf_key source_config_key(const source_config *config, const char *name);
