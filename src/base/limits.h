/* Every limit on outside input. Each is well above what real models and users bring. */
#pragma once

/* Model files */
#define LIMIT_GGUF_KEYS (1 << 16)    /* real files have under a hundred */
#define LIMIT_GGUF_TENSORS (1 << 16) /* the largest published models have about 1,500 */
#define LIMIT_GGUF_SHARDS 999
#define LIMIT_JSON_FILE_BYTES (256 << 20) /* the largest tokenizer.json is 33 MB */
#define LIMIT_LAYERS 1024
#define LIMIT_WIDTH (1 << 20) /* of any activation; the widest published is 73,728 */
#define LIMIT_HEAD_SIZE 512
#define LIMIT_EXPERTS 1024
#define LIMIT_CONTEXT (1 << 24)
#define LIMIT_THREADS 1024

/* Safetensors folders */

/* Tokenizers */
#define LIMIT_VOCABULARY (1 << 22)     /* the largest published has 262,400 tokens */
#define LIMIT_PROMPT_BYTES (256 << 20) /* tens of millions of tokens */

/* Chat templates */

/* Sampling */
#define LIMIT_PENALTY 1e6F            /* useful ones are under 2; a larger one could overflow a logit */
#define LIMIT_STOP_STRINGS 1024       /* models bring up to a few hundred; each is one comparison per reply byte */
#define LIMIT_STOP_BYTES (1 << 20)    /* of all stop strings together */

/* The hub and the store */

/* The server */
