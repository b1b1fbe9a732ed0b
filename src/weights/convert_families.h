/* What differs between the families that burro converts. */
#pragma once

#include "base/json.h"
#include "weights/gguf_writer.h"

typedef struct source_config source_config;

/* The sizes that a tensor's shape is made of. */
typedef enum {
    EXTENT_NONE,
    EXTENT_WIDTH,
    EXTENT_VOCABULARY,
    EXTENT_CONTEXT,
    EXTENT_HEAD,
    EXTENT_QUERIES, /* of all heads together */
    EXTENT_KEYS,
    EXTENT_QKV,
    EXTENT_FEED_FORWARD,
    EXTENT_GATE_AND_UP,
    EXTENT_EXPERTS,
    EXTENT_EXPERT_WIDTH,
    EXTENT_SEGMENTS,
    EXTENT_LABELS,
    EXTENT_SHARED_WIDTH, /* of the shared expert */
    EXTENT_ONE,
    EXTENT_GATED_QUERIES,
    EXTENT_DELTA_HEADS, /* value heads of a recurrent layer */
    EXTENT_DELTA_VALUE, /* of one of them */
    EXTENT_DELTA_VALUES,
    EXTENT_DELTA_CHANNELS, /* queries, keys and values */
    EXTENT_DELTA_INPUTS,   /* those and the gates */
    EXTENT_DELTA_RATES,    /* a strength and a decay for each head */
    EXTENT_TAPS,
    EXTENT_LAYER_INPUT, /* that each of Gemma 4's layers gets beside the stream */
    EXTENT_LAYER_INPUTS,
    EXTENT_POOLED_WIDTH, /* between the two matrices that follow pooling */
    EXTENT_QUERY_RANK,   /* of latent attention */
    EXTENT_LATENT,
    EXTENT_UNTURNED, /* the part of a head's key that comes from the latent */
    EXTENT_VALUE,    /* of a head */
    EXTENT_VALUES,
    EXTENT_HEADS,
    EXTENT_TWO_WIDTHS,
    EXTENT_COUNT,
} extent;

/* The optional parts of a model. */
enum {
    PART_ALWAYS = 1 << 0,
    PART_QKV_BIAS = 1 << 1,
    PART_OUTPUT_BIAS = 1 << 2, /* of attention */
    PART_MLP_BIAS = 1 << 3,
    PART_QK_NORM = 1 << 4,
    PART_DENSE = 1 << 5,
    PART_EXPERTS = 1 << 6,
    PART_MIXTRAL_EXPERTS = 1 << 7, /* the same under other names */
    PART_HEAD_BIAS = 1 << 8,
    PART_CLASSIFIER = 1 << 9,
    PART_ATTENTION = 1 << 10,
    PART_DELTA = 1 << 11,
    PART_DELTA_APART = 1 << 12,  /* a tensor for each kind of its inputs */
    PART_DELTA_JOINED = 1 << 13, /* two tensors for all of them */
    PART_KEYS = 1 << 24,
    PART_VALUES = 1 << 25,
    PART_BORROWED_KV = 1 << 26,
    PART_LAYER_INPUTS = 1 << 27,
    PART_LAYER_SCALE = 1 << 28,
    PART_DENSE_MODULES = 1 << 29, /* of sentence-transformers */
    PART_LATENT = 1 << 14,        /* latent attention */
    PART_QUERY_RANK = 1 << 15,    /* whose queries take two steps */
    PART_WHOLE_QUERIES = 1 << 16,
    PART_ROUTER_BIAS = 1 << 17,
    PART_MXFP4 = 1 << 18, /* the experts may be quantised so */
};

typedef enum {
    LAYOUT_PLAIN,
    LAYOUT_TRANSPOSED, /* GPT-2's Conv1D stores [input][output] */
    LAYOUT_ROTATED,    /* rows that RoPE pairs up, which a family with `adjacent_pairs` reorders */
    LAYOUT_EXPERTS,    /* a matrix for each expert */
    /* All experts in one tensor, transposed or as blocks and scales. The rows of `fused_count` matrices alternate. */
    LAYOUT_ALTERNATING_EXPERTS,
    /* Each head has the rows that make its key, and then those for its value. The first are transposed. */
    LAYOUT_HEAD_KEYS,
    LAYOUT_HEAD_VALUES,
} source_layout;

/* Decides how a matrix is quantised. */
typedef enum {
    ROLE_PLAIN,
    ROLE_EXACT, /* always F32 */
    ROLE_NORM,  /* what the next plain, key, value and logits matrices read */
    ROLE_EMBEDDING,
    ROLE_KEY,
    ROLE_VALUE,
    ROLE_ATTENTION_OUTPUT,
    ROLE_DOWN,
    ROLE_LOGITS,
    ROLE_LATENT, /* between a head and the latent; small, and every score passes through it */
} tensor_role;

enum {
    QUIRK_WHOLE_NAMES = 1 << 0,  /* neither name gets ".weight" */
    QUIRK_NO_ADDED_ONE = 1 << 1, /* a vector to which `norms_add_one` does not apply */
    QUIRK_NEGATED_EXP = 1 << 2,  /* x becomes -exp(x) */
    QUIRK_CONV1D = 1 << 3,       /* the source is [rows][1][columns] */
    QUIRK_DEALT_ROWS = 1 << 4,   /* they end with those of the value heads, which GGUF orders otherwise */
    QUIRK_DEALT_COLUMNS = 1 << 5,
    QUIRK_BARE_EXPERTS = 1 << 12, /* they are children of the layer itself */
};

/* A weight and its bias. Names lack ".weight" and ".bias", and the prefixes of the model and the layer. A rule
 * without a target lets a weight be left over. */
typedef struct {
    const char *source, *target;
    extent rows, columns;        /* of the target; a vector has only rows */
    unsigned weight_in, bias_in; /* the part that each belongs to; 0 if there is no bias */
    tensor_role role;
    source_layout layout;
    /* Experts may instead share one tensor, `fused`, where each has `fused_count` matrices and this is one of them. */
    const char *fused;
    unsigned fused_index, fused_count;
    unsigned quirks;
} tensor_rule;

/* Names that families which descend from one implementation share. */
typedef struct {
    const char *model_prefix; /* which some checkpoints leave out */
    const char *layer_prefix, *embedding;
    const tensor_rule *model_rules, *layer_rules; /* each ends with an empty rule */
    const tensor_rule *head_rules;                /* of tensors outside the model's prefix; may be NULL */
    /* What a prediction head has beside a layer's tensors; may be NULL. With no prefix, it is the model's next layer.
     */
    const tensor_rule *prediction_rules;
    const char *prediction_prefix;
    const char *width_key, *layers_key, *heads_key, *context_key, *feed_forward_key, *epsilon_key, *activation_key;
    const char *activations[3]; /* the spellings of the one activation that GGUF implies */
    const char *gguf_epsilon_key;
    double default_epsilon;
    size_t default_feed_forward_ratio; /* 0 if the size must be given */
    bool default_tied, rope;
    bool is_encoder; /* it has no logits, and every token sees all others */
    /* For what only these families have; either may be NULL. The first runs once all else is read. */
    burro_status (*read_own)(const json_t *json, source_config *config, burro_error *err);
    void (*add_own_keys)(const source_config *config, gguf_writer *writer);
    /* If layers differ in size, turns a copy of the model's config into a layer's. */
    void (*adapt_to_layer)(source_config *config, size_t layer);
} family_scheme;

#define LLAMA_NAMES_WITHOUT_ROPE                                                                                     \
    .model_prefix = "model.", .layer_prefix = "layers.", .embedding = "embed_tokens", .width_key = "hidden_size",    \
    .layers_key = "num_hidden_layers", .heads_key = "num_attention_heads", .context_key = "max_position_embeddings", \
    .feed_forward_key = "intermediate_size"
#define LLAMA_NAMES LLAMA_NAMES_WITHOUT_ROPE, .rope = true
#define RMS_NORM_NAMES .epsilon_key = "rms_norm_eps", .gguf_epsilon_key = "attention.layer_norm_rms_epsilon"
// clang-format off
#define QWEN_EXPERT_RULES \
    {"mlp.gate", "ffn_gate_inp", EXTENT_EXPERTS, EXTENT_WIDTH, PART_EXPERTS, 0, ROLE_EXACT}, \
    {"gate_proj", "ffn_gate_exps", EXTENT_EXPERT_WIDTH, EXTENT_WIDTH, PART_EXPERTS, 0, ROLE_PLAIN, LAYOUT_EXPERTS, \
     "gate_up_proj", 0, 2}, \
    {"up_proj", "ffn_up_exps", EXTENT_EXPERT_WIDTH, EXTENT_WIDTH, PART_EXPERTS, 0, ROLE_PLAIN, LAYOUT_EXPERTS, \
     "gate_up_proj", 1, 2}, \
    {"down_proj", "ffn_down_exps", EXTENT_WIDTH, EXTENT_EXPERT_WIDTH, PART_EXPERTS, 0, ROLE_DOWN, LAYOUT_EXPERTS, \
     "down_proj", 0, 1}
#define PREDICTION_RULES(embedding_norm, state_norm, joiner, last_norm) \
    {embedding_norm, "nextn.enorm", EXTENT_WIDTH, EXTENT_NONE, PART_ALWAYS}, \
    {state_norm, "nextn.hnorm", EXTENT_WIDTH, EXTENT_NONE, PART_ALWAYS}, \
    {joiner, "nextn.eh_proj", EXTENT_WIDTH, EXTENT_TWO_WIDTHS, PART_ALWAYS, 0, ROLE_ATTENTION_OUTPUT}, \
    {last_norm, "nextn.shared_head_norm", EXTENT_WIDTH, EXTENT_NONE, PART_ALWAYS}
// clang-format on
#define TANH_GELU_NAMES "gelu_new", "gelu_pytorch_tanh", "gelu_fast"

/* How transformers decides which layers have a sliding window. burro runs the kind on all layers, and Gemma's. */
typedef enum {
    WINDOW_NEVER,
    WINDOW_ALL_LAYERS,
    WINDOW_PERIODIC,            /* all but every few layers, with a RoPE of their own */
    WINDOW_IF_ENABLED,          /* by use_sliding_window */
    WINDOW_IF_ENABLED_IN_UPPER, /* the same, from layer max_window_layers on */
} window_rule;

/* A positive number in config.json that GGUF has under another name. */
typedef struct {
    const char *source, *target;
} copied_number;

typedef struct {
    const char *model_type, *class_name; /* in config.json */
    const char *architecture;            /* in GGUF */
    const family_scheme *scheme;
    unsigned parts;
    bool optional_biases;     /* attention_bias and mlp_bias may be set */
    bool adjacent_pairs;      /* in GGUF, RoPE pairs row 2i with 2i + 1; transformers pairs i with i + head / 2 */
    bool rope_factors;        /* in GGUF, it can carry a factor for each frequency */
    size_t default_head_size; /* 0: the width shared among the heads */
    window_rule window;
    bool norms_add_one;           /* to their weights */
    bool partial_rope;            /* partial_rotary_factor may be set */
    bool long_rope;               /* the one RoPE scaling is LongRoPE, whatever it is called */
    const char *defaults;         /* as JSON, where transformers' differ from the scheme's */
    const copied_number *numbers; /* up to an empty one, or NULL */
    bool may_embed;               /* if sentence-transformers' files are beside it */
} source_family;

extern const tensor_rule llama_model[];
extern const family_scheme bert_scheme, deepseek_scheme, gpt_oss_scheme, qwen35_scheme;

extern const family_scheme gemma2_scheme, gemma3_scheme, gemma4_scheme, embedding_gemma_scheme;

/* Ends with an empty row. */
extern const source_family source_families[];
