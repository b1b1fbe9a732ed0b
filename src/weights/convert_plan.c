#include "weights/convert_plan.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

typedef struct {
    const source_config *config;
    const safetensors *sources;
    quantize_mix mix;
    gguf_writer *writer;
    convert_plan *plan;
    const char *model_prefix, *head;
    const safetensor *gains; /* of the latest norm */
    bool *used;              /* for each of the sources */
    burro_error *err;
} planner;

typedef struct {
    char text[128];
} tensor_name;

/* Outermost first. */
typedef struct {
    size_t dimensions, extents[4];
} tensor_shape;

/* Where rules apply: the model as a whole, or one layer. */
typedef struct {
    tensor_name source, target; /* prefixes */
    size_t layer;
    unsigned parts; /* beside the model's */
} rule_scope;

PRINTF_LIKE(1, 2) static tensor_name name_of(const char *format, ...)
{
    tensor_name name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

static void append_shape(strbuf *out, const size_t *extents, size_t dimensions)
{
    strbuf_append_char(out, '[');
    for (size_t i = 0; i < dimensions; i++)
        strbuf_format(out, "%s%zu", i > 0 ? ", " : "", extents[i]);
    strbuf_append_char(out, ']');
}

static burro_status take_floats_or_bytes(planner *p, const char *name, tensor_shape shape, bool bytes,
                                         const safetensor **found)
{
    const safetensor *tensor = *found = safetensors_find(p->sources, name);
    if (!tensor)
        return error_set(p->err, BURRO_CORRUPT,
                         "the tensor %s is missing; check that every shard is there and that config.json belongs to "
                         "these weights",
                         name);
    size_t count = 1;
    for (size_t i = 0; i < shape.dimensions; i++)
        count *= shape.extents[i];
    if (bytes ? strcmp(tensor->dtype, "U8") != 0 : !tensor->is_float)
        return error_set(
            p->err, BURRO_UNSUPPORTED,
            "the tensor %s has the type %.20s; use the original F32, F16 or BF16 weights, or a GGUF version", name,
            tensor->dtype);
    p->used[tensor - p->sources->tensors] = true;
    if (tensor->dimensions == shape.dimensions && (!bytes || tensor->bytes == count) &&
        memcmp(tensor->shape, shape.extents, shape.dimensions * sizeof *shape.extents) == 0)
        return BURRO_OK;
    strbuf shapes = {0};
    append_shape(&shapes, tensor->shape, tensor->dimensions);
    strbuf_append(&shapes, str_from(", but config.json implies "));
    append_shape(&shapes, shape.extents, shape.dimensions);
    error_write(p->err, BURRO_CORRUPT, "the tensor %s has the shape %s; check that they belong together", name,
                shapes.data);
    strbuf_free(&shapes);
    return BURRO_CORRUPT;
}

static burro_status take_source(planner *p, const char *name, tensor_shape shape, const safetensor **found)
{
    return take_floats_or_bytes(p, name, shape, false, found);
}

static void add_piece(convert_plan *plan, convert_piece piece)
{
    ARRAY_RESERVE(plan->pieces, plan->capacity, plan->count + 1);
    plan->pieces[plan->count++] = piece;
}

/* Makes the pieces from `first` on into one tensor of the file. */
static void add_target(planner *p, const char *name, tensor_shape shape, size_t first, tensor_role role, size_t layer)
{
    convert_plan *plan = p->plan;
    convert_piece *pieces = plan->pieces + first;
    const size_t count = plan->count - first;
    weight_type type = TYPE_F32;
    if (pieces->exponents) {
        plan->matrix_type = type = TYPE_MXFP4;
    } else if (shape.dimensions > 1 && role != ROLE_EXACT) {
        type = pieces->source->type;
        for (size_t i = 1; i < count; i++)
            type = pieces[i].source->type == type ? type : TYPE_F32;
        plan->matrix_type = type;
        if (p->mix != QUANTIZE_NONE)
            type = quantize_mix_type(p->mix, p->config, role, layer, pieces->columns);
    }
    const bool reads_norm = role == ROLE_PLAIN || role == ROLE_KEY || role == ROLE_VALUE || role == ROLE_LOGITS;
    for (size_t i = 0; i < count; i++) {
        pieces[i].type = type;
        pieces[i].gains = reads_norm && shape.dimensions > 1 ? p->gains : NULL;
    }
    pieces[count - 1].padding = -weights_bytes(type, count * pieces->rows * pieces->columns) % GGUF_DEFAULT_ALIGNMENT;

    size_t innermost_first[COUNT_OF(shape.extents)] = {0};
    for (size_t i = 0; i < shape.dimensions; i++)
        innermost_first[i] = shape.extents[shape.dimensions - 1 - i];
    gguf_writer_add_tensor(p->writer, name, type, innermost_first, shape.dimensions);
}

static burro_status plan_experts(planner *p, const rule_scope *scope, const tensor_rule *rule)
{
    const size_t *extents = p->config->extents;
    const size_t experts = extents[EXTENT_EXPERTS], rows = extents[rule->rows], columns = extents[rule->columns];
    const size_t first = p->plan->count;
    const char *block = rule->weight_in == PART_MIXTRAL_EXPERTS ? "block_sparse_moe." : "mlp.";
    const tensor_name prefix =
        name_of("%s%sexperts.", scope->source.text, rule->quirks & QUIRK_BARE_EXPERTS ? "" : block);
    const tensor_name fused_name = name_of("%s%s", prefix.text, rule->fused ? rule->fused : "");
    const safetensor *fused = NULL;
    if (rule->fused && safetensors_find(p->sources, fused_name.text))
        TRY(take_source(p, fused_name.text, (tensor_shape){3, {experts, rule->fused_count * rows, columns}}, &fused));
    for (size_t i = 0; i < experts; i++) {
        convert_piece piece = {.source = fused, .rows = rows, .columns = columns};
        if (!fused)
            TRY(take_source(p, name_of("%s%zu.%s.weight", prefix.text, i, rule->source).text,
                            (tensor_shape){2, {rows, columns}}, &piece.source));
        const size_t skipped = fused ? i * rule->fused_count + rule->fused_index : 0;
        piece.data = piece.source->data + weights_bytes(piece.source->type, skipped * rows * columns);
        add_piece(p->plan, piece);
    }
    add_target(p, name_of("%s%s.weight", scope->target.text, rule->target).text,
               (tensor_shape){3, {experts, rows, columns}}, first, rule->role, scope->layer);
    return BURRO_OK;
}

/* Gives `piece` the first expert's first row. */
static burro_status take_mxfp4(planner *p, const char *stem, size_t rows, convert_piece *piece)
{
    const size_t block = weight_traits_of(TYPE_MXFP4)->block_weights;
    if (piece->columns % block != 0)
        return error_set(p->err, BURRO_CORRUPT, "the rows of %s are not whole blocks of MXFP4", stem);
    tensor_shape shape = {3, {p->config->extents[EXTENT_EXPERTS], rows, piece->columns / block, block / 2}};
    const safetensor *exponents = NULL;
    TRY(take_floats_or_bytes(p, name_of("%s_scales", stem).text, shape, true, &exponents));
    piece->exponents = exponents->data;
    shape.dimensions = 4;
    return take_floats_or_bytes(p, name_of("%s_blocks", stem).text, shape, true, &piece->source);
}

static burro_status plan_alternating_experts(planner *p, const rule_scope *scope, const tensor_rule *rule)
{
    const size_t *extents = p->config->extents;
    const size_t experts = extents[EXTENT_EXPERTS], rows = extents[rule->rows], columns = extents[rule->columns];
    const size_t all_rows = rule->fused_count * rows, first = p->plan->count;
    const tensor_name stem = name_of("%s%s", scope->source.text, rule->source);
    convert_piece whole = {.rows = rows, .columns = columns, .rows_skipped = rule->fused_count - 1};
    whole.transposed = !safetensors_find(p->sources, name_of("%s_blocks", stem.text).text);
    TRY(whole.transposed ? take_source(p, stem.text, (tensor_shape){3, {experts, columns, all_rows}}, &whole.source)
                         : take_mxfp4(p, stem.text, all_rows, &whole));
    for (size_t i = 0; i < experts; i++) {
        convert_piece piece = whole;
        const size_t skipped = i * all_rows * columns + rule->fused_index * (piece.transposed ? 1 : columns);
        piece.data = piece.source->data + (piece.transposed ? weights_bytes(piece.source->type, skipped) : skipped / 2);
        if (piece.exponents)
            piece.exponents += skipped / weight_traits_of(TYPE_MXFP4)->block_weights;
        add_piece(p->plan, piece);
    }
    add_target(p, name_of("%s%s.weight", scope->target.text, rule->target).text,
               (tensor_shape){3, {experts, rows, columns}}, first, rule->role, scope->layer);

    convert_piece bias = {.rows = experts * rows, .columns = 1, .rows_skipped = whole.rows_skipped};
    TRY(take_source(p, name_of("%s_bias", stem.text).text, (tensor_shape){2, {experts, all_rows}}, &bias.source));
    bias.data = bias.source->data + weights_bytes(bias.source->type, rule->fused_index);
    add_piece(p->plan, bias);
    add_target(p, name_of("%s%s.bias", scope->target.text, rule->target).text, (tensor_shape){2, {experts, rows}},
               p->plan->count - 1, ROLE_EXACT, scope->layer);
    return BURRO_OK;
}

static burro_status plan_heads(planner *p, const rule_scope *scope, const tensor_rule *rule)
{
    const size_t *extents = p->config->extents, heads = p->config->heads, first = p->plan->count;
    const size_t each = extents[EXTENT_UNTURNED] + extents[EXTENT_VALUE], latent = extents[EXTENT_LATENT];
    convert_piece piece = {.rows = extents[rule->rows], .columns = extents[rule->columns]};
    piece.transposed = rule->layout == LAYOUT_HEAD_KEYS;
    TRY(take_source(p, name_of("%s%s.weight", scope->source.text, rule->source).text,
                    (tensor_shape){2, {heads * each, latent}}, &piece.source));
    for (size_t head = 0; head < heads; head++) {
        const size_t row = head * each + (piece.transposed ? 0 : extents[EXTENT_UNTURNED]);
        piece.data = piece.source->data + weights_bytes(piece.source->type, row * latent);
        add_piece(p->plan, piece);
    }
    add_target(p, name_of("%s%s.weight", scope->target.text, rule->target).text,
               (tensor_shape){3, {heads, piece.rows, piece.columns}}, first, rule->role, scope->layer);
    return BURRO_OK;
}

dealing deal_value_heads(const source_config *config, size_t count)
{
    const size_t heads = config->extents[EXTENT_DELTA_HEADS];
    const size_t block = count == heads ? 1 : config->extents[EXTENT_DELTA_VALUE];
    return (dealing){count - heads * block, block, config->delta_key_heads, heads / config->delta_key_heads};
}

static burro_status plan_tensor(planner *p, const rule_scope *scope, const tensor_rule *rule, bool bias)
{
    const size_t *extents = p->config->extents;
    const bool vector = bias || rule->columns == EXTENT_NONE;
    const char *suffix = bias ? ".bias" : rule->quirks & QUIRK_WHOLE_NAMES ? "" : ".weight";
    convert_piece piece = {
        .rows = extents[rule->rows],
        .columns = vector ? 1 : extents[rule->columns],
        .norms_add_one = p->config->family->norms_add_one && !(rule->quirks & QUIRK_NO_ADDED_ONE),
        .negated_exp = rule->quirks & QUIRK_NEGATED_EXP,
        .transposed = !vector && rule->layout == LAYOUT_TRANSPOSED,
        .paired_head = rule->layout == LAYOUT_ROTATED && p->config->family->adjacent_pairs ? extents[EXTENT_HEAD] : 0,
    };
    const tensor_shape shape = {vector ? 1 : 2, {piece.rows, piece.columns}};
    const tensor_shape stored = piece.transposed              ? (tensor_shape){2, {piece.columns, piece.rows}}
                                : rule->quirks & QUIRK_CONV1D ? (tensor_shape){3, {piece.rows, 1, piece.columns}}
                                                              : shape;
    TRY(take_source(p, name_of("%s%s%s", scope->source.text, rule->source, suffix).text, stored, &piece.source));
    if (rule->quirks & QUIRK_DEALT_ROWS && scope->parts & PART_DELTA_APART)
        piece.dealt_rows = deal_value_heads(p->config, piece.rows);
    if (rule->quirks & QUIRK_DEALT_COLUMNS && scope->parts & PART_DELTA_APART)
        piece.dealt_columns = deal_value_heads(p->config, piece.columns);
    piece.data = piece.source->data;
    if (rule->role == ROLE_NORM && !bias)
        p->gains = piece.source;
    add_piece(p->plan, piece);
    add_target(p, name_of("%s%s%s", scope->target.text, rule->target, suffix).text, shape, p->plan->count - 1,
               rule->role, scope->layer);
    return BURRO_OK;
}

static void pass_over(planner *p, const char *name)
{
    const safetensor *tensor = safetensors_find(p->sources, name);
    if (tensor)
        p->used[tensor - p->sources->tensors] = true;
}

static burro_status plan_weight(planner *p, const rule_scope *scope, const tensor_rule *rule)
{
    switch (rule->layout) {
    case LAYOUT_EXPERTS:
        return plan_experts(p, scope, rule);
    case LAYOUT_ALTERNATING_EXPERTS:
        return plan_alternating_experts(p, scope, rule);
    case LAYOUT_HEAD_KEYS:
    case LAYOUT_HEAD_VALUES:
        return plan_heads(p, scope, rule);
    default:
        return plan_tensor(p, scope, rule, false);
    }
}

static burro_status plan_rules(planner *p, const rule_scope *scope, const tensor_rule *rules)
{
    const unsigned parts = p->config->parts | scope->parts;
    for (const tensor_rule *rule = rules; rule->source; rule++) {
        if (!(rule->weight_in & parts))
            continue;
        if (!rule->target) {
            pass_over(p, name_of("%s%s.weight", scope->source.text, rule->source).text);
            continue;
        }
        TRY(plan_weight(p, scope, rule));
        if (rule->bias_in & parts)
            TRY(plan_tensor(p, scope, rule, true));
    }
    return BURRO_OK;
}

static bool same_contents(const safetensor *a, const safetensor *b)
{
    enum { STEP = 4 << 20 };
    bool same = strcmp(a->dtype, b->dtype) == 0 && a->bytes == b->bytes;
    for (size_t done = 0; same && done < a->bytes; done += STEP) {
        const size_t size = MIN_OF(STEP, a->bytes - done);
        same = memcmp(a->data + done, b->data + done, size) == 0;
        os_mapping_release(a->data + done, size);
        os_mapping_release(b->data + done, size);
    }
    return same;
}

/* A tied checkpoint may hold the embedding, the head or both. Like transformers, we keep a head that differs. */
static burro_status plan_embedding(planner *p)
{
    const tensor_name name = name_of("%s%s", p->model_prefix, p->config->family->scheme->embedding);
    const safetensor *embedding = safetensors_find(p->sources, name_of("%s.weight", name.text).text);
    const safetensor *head = safetensors_find(p->sources, name_of("%s.weight", p->head).text);
    const bool tied = p->config->tied && (!embedding || !head || same_contents(embedding, head));
    const rule_scope scope = {0};
    tensor_rule rule = {
        .source = tied && head && !embedding ? p->head : name.text,
        .target = "token_embd",
        .rows = EXTENT_VOCABULARY,
        .columns = EXTENT_WIDTH,
        .role = tied ? ROLE_LOGITS : ROLE_EMBEDDING,
    };
    TRY(plan_tensor(p, &scope, &rule, false));
    rule.source = p->head;
    rule.target = "output";
    rule.role = ROLE_LOGITS;
    if (!tied)
        TRY(plan_tensor(p, &scope, &rule, false));
    return p->config->parts & PART_HEAD_BIAS ? plan_tensor(p, &scope, &rule, true) : BURRO_OK;
}

/* A weight left over in a layer means that the model computes something that we would leave out. */
static burro_status check_leftovers(const planner *p)
{
    static const char *const derived[] = {".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"};
    const tensor_name layers = name_of("%s%s", p->model_prefix, p->config->family->scheme->layer_prefix);
    for (size_t i = 0; i < p->sources->tensor_count; i++) {
        const str_view name = str_from(p->sources->tensors[i].name);
        bool expected = p->used[i] || !str_starts_with(name, str_from(layers.text));
        /* Of the layers that predict further tokens, only the first may be kept. */
        expected = expected || strtoul(name.data + strlen(layers.text), NULL, 10) - p->config->layers <
                                   p->config->predicting_layers;
        for (size_t k = 0; k < COUNT_OF(derived); k++)
            expected |= str_ends_with(name, str_from(derived[k]));
        if (!expected)
            return error_set(p->err, BURRO_CORRUPT,
                             "the model that config.json describes has no place for the tensor %.*s; check that they "
                             "belong together",
                             STR_ARG(name));
    }
    return BURRO_OK;
}

static burro_status plan_layer(const planner *p, const rule_scope *layer)
{
    const source_config config = source_config_of_layer(p->config, layer->layer);
    planner own = *p;
    own.config = &config;
    return plan_rules(&own, layer, config.family->scheme->layer_rules);
}

static rule_scope scope_of_layer(const planner *p, size_t layer, unsigned parts)
{
    return (rule_scope){name_of("%s%s%zu.", p->model_prefix, p->config->family->scheme->layer_prefix, layer),
                        name_of("blk.%zu.", layer), layer, parts};
}

/* It shares the model's embeddings and output matrix, so any copies of those are left out. */
static burro_status plan_prediction_head(planner *p)
{
    const family_scheme *scheme = p->config->family->scheme;
    rule_scope own = scope_of_layer(p, p->config->layers, p->config->prediction_parts), layer = own;
    if (scheme->prediction_prefix) {
        own.source = name_of("%s", scheme->prediction_prefix);
        layer.source = name_of("%s%s0.", scheme->prediction_prefix, scheme->layer_prefix);
    }
    TRY(plan_rules(p, &own, scheme->prediction_rules));
    return plan_layer(p, &layer);
}

static burro_status plan_model(planner *p)
{
    const family_scheme *scheme = p->config->family->scheme;
    TRY(plan_rules(p, &(rule_scope){.source = name_of("%s", p->model_prefix)}, scheme->model_rules));
    if (scheme->head_rules)
        TRY(plan_rules(p, &(rule_scope){0}, scheme->head_rules));
    TRY(plan_embedding(p));
    for (size_t i = 0; i < p->config->layers; i++) {
        const rule_scope layer = scope_of_layer(p, i, p->config->layer_parts[i]);
        TRY(plan_layer(p, &layer));
    }
    if (p->config->keeps_prediction_head)
        TRY(plan_prediction_head(p));
    return check_leftovers(p);
}

static burro_status run_planner(planner p, burro_status (*plan)(planner *p))
{
    const family_scheme *scheme = p.config->family->scheme;
    p.model_prefix = scheme->model_prefix;
    p.head = "lm_head";
    for (size_t i = 0; i < p.sources->tensor_count; i++) {
        const str_view name = str_from(p.sources->tensors[i].name);
        if (str_starts_with(name, str_from(scheme->layer_prefix)))
            p.model_prefix = "";
        /* Beside a tower for images, which is left out. */
        if (str_starts_with(name, str_from("model.language_model.")))
            p.model_prefix = "model.language_model.";
        if (str_starts_with(name, str_from("language_model.model."))) {
            p.model_prefix = "language_model.model.";
            p.head = "language_model.lm_head";
        }
    }
    p.used = xcalloc(p.sources->tensor_count, sizeof *p.used);
    const burro_status status = plan(&p);
    free(p.used);
    return status;
}

bool convert_plan_finds_prediction_head(const source_config *config, const safetensors *sources)
{
    if (!config->family->scheme->prediction_rules || config->layers == LIMIT_LAYERS)
        return false;
    convert_plan unused = {0};
    burro_error ignored;
    const planner trial = {
        .config = config, .sources = sources, .writer = gguf_writer_create(), .plan = &unused, .err = &ignored};
    const bool is_whole = run_planner(trial, plan_prediction_head) == BURRO_OK;
    gguf_writer_destroy(trial.writer);
    free(unused.pieces);
    return is_whole;
}

burro_status convert_plan_tensors(const source_config *config, const safetensors *sources, quantize_mix mix,
                                  gguf_writer *writer, convert_plan *plan, burro_error *err)
{
    return run_planner(
        (planner){.config = config, .sources = sources, .mix = mix, .writer = writer, .plan = plan, .err = err},
        plan_model);
}
