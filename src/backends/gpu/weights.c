#include "backends/gpu/weights.h"

#include <assert.h>

#include "backends/gpu/target.h"
#include "base/memory.h"

enum {
    BLOCK_BYTES = 512 << 20, /* small enough for any driver, and to fill both heaps of an integrated GPU */
    VECTOR_FLOATS = 16,      /* kernels read this many at a time */
};

static size_t placed_bytes(const gpu_matrix *m)
{
    return ROUND_UP(gpu_matrix_bytes(m), BUFFER_ALIGNMENT);
}

static size_t place_vector(size_t *bytes, size_t count)
{
    const size_t offset = *bytes;
    *bytes += ROUND_UP(count, VECTOR_FLOATS) * sizeof(float);
    return offset;
}

static const constant_vector *find_constant(const device_weights *w, const void *numbers)
{
    for (size_t i = 0; i < w->constant_count; i++) {
        if (w->constants[i].numbers == numbers)
            return &w->constants[i];
    }
    return NULL;
}

/* `numbers` may be NULL, or placed already. */
static void place_constant(device_weights *w, size_t *bytes, const void *numbers, size_t count)
{
    if (!numbers || find_constant(w, numbers))
        return;
    ARRAY_RESERVE(w->constants, w->constant_capacity, w->constant_count + 1);
    w->constants[w->constant_count++] = (constant_vector){numbers, count, place_vector(bytes, count)};
}

static void place_codebook(device_weights *w, size_t *bytes, const gguf_tensor *tensor)
{
    if (tensor)
        place_constant(w, bytes, codebook_of(tensor->type), codebook_words(tensor->type));
}

static void place_codebooks(device_weights *w, size_t *bytes, const op *o)
{
    for (size_t i = 0; op_has_projections(o) && i < o->linear.projection_count; i++)
        place_codebook(w, bytes, o->linear.projections[i].weight);
    if (o->kind != OP_EMBED)
        return;
    place_codebook(w, bytes, o->embed.table);
    place_codebook(w, bytes, o->embed.positions);
    place_codebook(w, bytes, o->embed.segments);
}

static void place_norm(device_weights *w, size_t *bytes, const norm *n, size_t count)
{
    place_constant(w, bytes, n->weight, count);
    place_constant(w, bytes, n->bias, count);
}

static void place_delta(device_weights *w, size_t *bytes, const delta_op *delta)
{
    place_constant(w, bytes, delta->heads, delta->head_count * sizeof *delta->heads / sizeof(float));
    place_constant(w, bytes, delta->taps, delta->head_count * DELTA_TAPS * delta_channels(delta));
    place_constant(w, bytes, delta->norm_weight, delta->value_size);
}

/* Returns the bytes of all vectors. Until they are loaded, each matrix's `bias` is an offset among them. */
static size_t describe(device_weights *w, const program *p)
{
    size_t bytes = 0;
    w->matrices = xcalloc(p->op_count, sizeof *w->matrices);
    for (size_t i = 0; i < p->op_count; i++) {
        const op *o = &p->ops[i];
        w->matrices[i] = matrices_of(o);
        place_codebooks(w, &bytes, o);
        for (gpu_matrix *m = w->matrices[i].items; m < w->matrices[i].items + w->matrices[i].count; m++)
            m->bias = gpu_matrix_has_bias(m) ? place_vector(&bytes, m->experts * gpu_matrix_panels(m) * PANEL_ROWS) : 0;
        if (op_has_projections(o))
            place_norm(w, &bytes, &o->linear.norm, p->values[o->in].width);
        if (o->kind == OP_ROUTE) {
            place_constant(w, &bytes, o->route.biases, p->experts);
            place_constant(w, &bytes, o->route.gains, p->experts);
        }
        if (o->kind == OP_DELTA)
            place_delta(w, &bytes, &o->delta);
        if (o->kind == OP_NORM)
            place_norm(w, &bytes, &o->norm.norm, o->norm.size);
        if (o->kind == OP_ATTENTION_INPUT) {
            place_norm(w, &bytes, &o->attention.query_norm, o->attention.key_size);
            place_norm(w, &bytes, &o->attention.key_norm, o->attention.value_size);
            place_constant(w, &bytes, o->attention.sinks, o->attention.heads);
        }
    }
    return bytes;
}

/* Gives streamed matrices their addresses from `start`, and returns the bytes that the largest run of them takes. */
static size_t place_streamed(device_weights *w, const program *p, uint64_t start)
{
    size_t most = 0;
    for (size_t i = 0, bytes = 0; i < p->op_count; i++) {
        bytes = p->ops[i].is_streamed ? bytes : 0;
        for (size_t j = 0; j < w->matrices[i].count && p->ops[i].is_streamed; j++) {
            w->matrices[i].items[j].address = start + bytes;
            bytes += placed_bytes(&w->matrices[i].items[j]);
        }
        most = MAX_OF(most, bytes);
    }
    return most;
}

size_t device_weights_bytes(const program *p)
{
    device_weights w = {0};
    size_t bytes = describe(&w, p);
    bytes += place_streamed(&w, p, 0);
    for (size_t i = 0; i < p->op_count; i++) {
        for (size_t j = 0; j < w.matrices[i].count && !p->ops[i].is_streamed; j++)
            bytes += placed_bytes(&w.matrices[i].items[j]);
    }
    free(w.matrices);
    free(w.constants);
    return bytes;
}

uint64_t constant_address(const target *t, const void *numbers)
{
    const constant_vector *found = numbers ? find_constant(t->weights, numbers) : NULL;
    assert(found || !numbers);
    return found ? t->weights->vectors.address + found->offset : 0;
}

typedef struct {
    device_weights *weights;
    const program *program;
    const backend_options *options;
    gpu_matrix **matrices; /* the resident ones, in the order of their ops */
    size_t matrix_count;
} loader;

static burro_status load_vectors(loader *load, size_t bytes, burro_error *err)
{
    device_weights *w = load->weights;
    TRY(buffer_create(load->options->device, bytes, MEMORY_DEVICE, "the weights", &w->vectors, err));
    char *place = NULL;
    TRY(upload_begin(&w->packer.uploader, &w->vectors, 0, w->vectors.size, &place, err));
    memset(place, 0, w->vectors.size);
    for (size_t i = 0; i < w->constant_count; i++)
        memcpy(place + w->constants[i].offset, w->constants[i].numbers, w->constants[i].count * sizeof(float));
    for (size_t i = 0; i < load->program->op_count; i++) {
        for (gpu_matrix *m = w->matrices[i].items; m < w->matrices[i].items + w->matrices[i].count; m++) {
            if (!gpu_matrix_has_bias(m))
                continue;
            gpu_matrix_write_bias(m, (float *)(place + m->bias));
            m->bias += w->vectors.address;
        }
    }
    return upload_end(&w->packer.uploader, &w->vectors, 0, w->vectors.size, err);
}

/* All memory is taken before anything is read, so that a plan that does not fit fails at once. */
static burro_status allocate_blocks(loader *load, burro_error *err)
{
    device_weights *w = load->weights;
    for (size_t first = 0, end = 0; first < load->matrix_count; first = end) {
        size_t bytes = 0;
        do {
            load->matrices[end]->address = bytes;
            bytes += placed_bytes(load->matrices[end++]);
        } while (end < load->matrix_count && bytes + placed_bytes(load->matrices[end]) <= BLOCK_BYTES);
        ARRAY_RESERVE(w->blocks, w->block_capacity, w->block_count + 1);
        TRY(buffer_create(load->options->device, bytes, MEMORY_DEVICE, "the weights", &w->blocks[w->block_count], err));
        for (size_t i = first; i < end; i++)
            load->matrices[i]->address += w->blocks[w->block_count].address;
        w->block_count++;
    }
    return BURRO_OK;
}

static burro_status load_all(loader *load, size_t vector_bytes, burro_error *err)
{
    device_weights *w = load->weights;
    const size_t landing_bytes = place_streamed(w, load->program, 0);
    if (landing_bytes > 0)
        TRY(buffer_create(load->options->device, landing_bytes, MEMORY_DEVICE, "streamed weights", &w->landing, err));
    place_streamed(w, load->program, w->landing.address);
    TRY(allocate_blocks(load, err));
    TRY(load_vectors(load, vector_bytes, err));
    TRY(pool_create((size_t)load->options->threads, &w->packer.pool, err));
    if (load->options->weights_are_mapped)
        TRY(packer_begin_sweep(&w->packer, load->matrices, load->matrix_count, err));
    size_t next = 0;
    for (size_t i = 0; i < w->block_count; i++) {
        const buffer *block = &w->blocks[i];
        for (; next < load->matrix_count && load->matrices[next]->address - block->address < block->size; next++)
            TRY(packer_add(&w->packer, block, load->matrices[next], err));
        TRY(packer_flush(&w->packer, block, err));
    }
    return BURRO_OK;
}

burro_status device_weights_load(device_weights *w, const program *p, const backend_options *options, burro_error *err)
{
    const size_t vector_bytes = describe(w, p);
    w->packer = (packer){.uploader = {.device = options->device}};
    loader load = {w, p, options, (gpu_matrix **)xcalloc(p->op_count * MAX_PROJECTIONS, sizeof(gpu_matrix *)), 0};
    for (size_t i = 0; i < p->op_count; i++) {
        for (size_t j = 0; j < w->matrices[i].count && !p->ops[i].is_streamed; j++)
            load.matrices[load.matrix_count++] = &w->matrices[i].items[j];
    }
    const burro_status status = load_all(&load, vector_bytes, err);
    packer_end_sweep(&w->packer);
    free((void *)load.matrices);
    if (w->landing.size == 0)
        packer_close(&w->packer);
    return status;
}

burro_status device_weights_stream(device_weights *w, const program *p, size_t first_op, burro_error *err)
{
    for (size_t i = first_op; i < p->op_count && p->ops[i].is_streamed; i++) {
        for (size_t j = 0; j < w->matrices[i].count; j++)
            TRY(packer_add(&w->packer, &w->landing, &w->matrices[i].items[j], err));
    }
    return packer_flush(&w->packer, &w->landing, err);
}

void device_weights_free(device_weights *w, gpu_device *d)
{
    packer_close(&w->packer);
    for (size_t i = 0; i < w->block_count; i++)
        buffer_destroy(d, &w->blocks[i]);
    buffer_destroy(d, &w->landing);
    buffer_destroy(d, &w->vectors);
    free(w->blocks);
    free(w->constants);
    free(w->matrices);
}
