/* Qwen2 (biases on queries, keys and values), Qwen3 (a norm on each head) and Qwen3 with experts. */
#include "base/limits.h"
#include "models/builder.h"

void build_qwen(builder *b)
{
    read_sizes(b, NORM_RMS);
    if (key_size(b, "pooling_type", 0, LIMIT_WIDTH) != 0)
        builder_fail(b, BURRO_UNSUPPORTED, "this is an embedding model, which does not generate text");
    read_rope(b, ROPE_HALVES);

    value_id x = embed_tokens(b, false);
    while (next_layer(b)) {
        x = attention_block(b, x, 0);
        x = b->program->experts > 0 ? experts_block(b, x) : feed_forward_block(b, x, ACTIVATION_SWIGLU);
    }
    output_logits(b, x);
}
