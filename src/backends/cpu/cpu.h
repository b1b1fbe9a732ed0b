/* The CPU back end's state, shared by the files that implement its ops. */
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/host_recurrence.h"
#include "weights/read_ahead.h"

/* Panels that one task multiplies together: two streams keep more reads in flight than one, and share their inputs. */
enum { TASK_PANELS = STREAMS };

/* Up to this many tokens, every thread prepares its own copy of a product's inputs, which is faster than meeting. */
enum { PRIVATE_INPUT_TOKENS = 2 };

/* One thread's own memory. */
typedef struct {
    char *packed[TASK_PANELS]; /* panels of weights that stay in the file */
    char *unpacked[TASK_PANELS];
    float *sums[TASK_PANELS];         /* [token][PANEL_ROWS] */
    float *row;                       /* as wide as any input */
    char *inputs[INPUT_KIND_COUNT];   /* for PRIVATE_INPUT_TOKENS */
    char *gathered[INPUT_KIND_COUNT]; /* one expert's tokens, or one head's columns */
    char *attention;
    float *delta;
    struct expert_rows *experts;
} workspace;

typedef struct {
    backend host;
    const cpu_kernels *kernels;

    os_region weights;
    matrix (*matrices)[MAX_PROJECTIONS]; /* by op; for OP_EMBED, the table if it is resident */
    read_ahead *reader;                  /* NULL unless weights stay in a mapped file */
    const op *reading, *awaited; /* the last such op to have begun, and the one that is being fetched for later */

    size_t threads;
    /* That the pointers below lead into. The second is for buffers of which little is touched as a rule, so it has no
     * huge pages. */
    os_region memory, sparse_memory;
    workspace *workspaces;
    char *inputs[INPUT_KIND_COUNT];
    float *angles; /* of each token of the step: for each of the program's RoPEs */
    char *span_results;
} cpu;

static inline const matrix *cpu_matrices(const cpu *c, const op *o)
{
    return c->matrices[o - c->host.program->ops];
}

/* weights.c */
size_t cpu_weight_bytes(const program *p);
burro_status cpu_load_weights(cpu *c, bool weights_are_mapped, burro_error *err);

/* file_weights.c */

/* Whether the step needs all of the op's weights, or so many experts that they are best read as one. */
bool cpu_reads_all_of(const cpu *c, const op *o);
/* Every op with projections calls it as it begins. */
void cpu_read_ahead(cpu *c, const op *o, const pool_thread *thread);
void cpu_prefetch_expert(const op *o, size_t expert);

/* ceilings.c */
backend_peaks cpu_measure(backend *self);
bool cpu_multiplies_shorts(const backend *self, const op *o);

/* product.c */

/* A product's inputs as [chunk][token], in each form that its weights take. */
typedef struct {
    char *const *data; /* by kind */
    size_t tokens;
} prepared_inputs;

static inline size_t prepared_bytes(input_kind kind, size_t width, size_t tokens)
{
    return DIVIDE_UP(width, CHUNK_COLUMNS) * tokens * input_bytes(kind);
}

/* Applies the op's norm to the first `tokens` rows of its input, and converts them. All threads call it. */
prepared_inputs cpu_prepare_inputs(cpu *c, const op *o, size_t tokens, const pool_thread *thread);

/* Some tokens times the panels of one task. */
typedef struct {
    const op *op;
    size_t projection, expert, task; /* `task` is below cpu_task_count of that projection */
    size_t next_expert, next_task;   /* only hints, for prefetching */
    prepared_inputs inputs;
    size_t first_token, tokens;
    float *out;               /* the projection's first column in row 0 */
    const uint32_t *out_rows; /* these two as in epilogue */
    const float *weights;
} product;

size_t cpu_task_count(const cpu *c, const op *o, size_t which);
void cpu_multiply(const cpu *c, const product *job, const workspace *own);
host_op cpu_linear;

/* head_linear.c */
host_op cpu_head_linear;

/* experts.c */
size_t cpu_expert_rows_bytes(const program *p);
host_op cpu_expert_up, cpu_expert_down;

/* kv.c and attention.c */

static inline char *kv_piece(const backend *self, const op *o, const step_row *row, size_t kv_head, size_t position)
{
    return host_page(self, o, row, position) + kv_head * kv_piece_bytes(&o->attention);
}

static inline input_kind input_kind_for(const cpu *c, const gguf_tensor *weight)
{
    return c->kernels->on_shorts && has_halves(weight->type) ? INPUT_SHORTS : input_kind_of(weight->type);
}

/* NULL unless the op's keys and values are 16-bit integers. */
static inline const shorts_kernels *kernels_on_shorts_for(const cpu *c, const attention_op *a)
{
    return is_multiplied_as_stored(a) ? c->kernels->on_shorts : NULL;
}

/* The floats that a token has in `angles`. */
size_t cpu_angles_each(const program *p);

enum { SPAN_RESULTS_BYTES = 32 << 20 };
size_t cpu_attention_workspace_bytes(const program *p);
host_op cpu_attention_input, cpu_attention;
