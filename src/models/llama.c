/* Llama 1 to 3, Mistral, SmolLM2 and their kin. */
#include "base/limits.h"
#include "models/builder.h"

void build_llama(builder *b)
{
    read_sizes(b, NORM_RMS);
    if (b->program->experts > 0)
        builder_fail(b, BURRO_UNSUPPORTED, "llama models with experts, such as Mixtral, are not supported");
    read_rope(b, ROPE_ADJACENT);
    const size_t window = key_size(b, "attention.sliding_window", 0, LIMIT_CONTEXT);

    value_id x = embed_tokens(b, false);
    while (next_layer(b)) {
        x = attention_block(b, x, window);
        x = feed_forward_block(b, x, ACTIVATION_SWIGLU);
    }
    output_logits(b, x);
}
