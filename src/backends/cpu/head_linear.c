/* A product with a matrix for each head. A thread's tasks are mostly of one head, so it prepares the inputs itself. */
#include "backends/cpu/cpu.h"

void cpu_head_linear(backend *self, const op *o, const pool_thread *thread)
{
    cpu *c = (cpu *)self;
    cpu_read_ahead(c, o, thread);
    const workspace *own = &c->workspaces[thread->index];
    const gguf_tensor *weight = o->linear.projections[0].weight;
    const size_t columns = weight->shape[0], rows = weight->shape[1], heads = weight->shape[2];
    const size_t others = self->program->values[o->in].width / heads - columns;
    const size_t tokens = host_rows(self, o)->count, each = cpu_task_count(c, o, 0);
    const input_kind kind = input_kind_for(c, weight);

    product job = {.op = o, .expert = SIZE_MAX, .inputs = {own->gathered, tokens}, .tokens = tokens};
    for (size_t task = 0; pool_next_task(thread, heads * each, &task);) {
        const size_t head = task / each, in_column = head * (columns + others), out_column = head * (rows + others);
        for (size_t t = 0; t < tokens && job.expert != head; t++)
            c->kernels->prepare_inputs(kind, host_row(self, o->in, t) + in_column, columns,
                                       own->gathered[kind] + t * input_bytes(kind), tokens * input_bytes(kind));
        job.expert = job.next_expert = head;
        job.task = task % each;
        job.next_task = job.task + 1;
        job.out = host_row(self, o->out, 0) + out_column;
        cpu_multiply(c, &job, own);
        for (size_t t = 0; t < tokens && job.task == 0; t++)
            memcpy(host_row(self, o->out, t) + out_column + rows, host_row(self, o->in, t) + in_column + columns,
                   others * sizeof(float));
    }
}
