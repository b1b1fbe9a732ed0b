/* What a workload costs, against what the machine can do. */
#include <stdio.h>

#include "base/memory.h"
#include "engine/engine_state.h"
#include "program/cost.h"

/* A workload as a number of like steps. */
static step_shape typical_step(engine_workload workload, double *steps)
{
    *steps = workload.is_prompt ? 1 : (double)workload.tokens;
    const size_t tokens = workload.is_prompt ? workload.tokens : 1;
    return (step_shape){workload.sequences, (double)workload.depth + (*steps - 1) / 2, tokens};
}

typedef struct {
    double reading, computing;
} least_seconds;

static least_seconds least_time(engine *e, const op *o, engine_workload workload)
{
    if (!e->runner.class->measure)
        return (least_seconds){0};
    if (e->peaks.bytes == 0)
        e->peaks = e->runner.class->measure(e->runner.backend);
    double steps = 0;
    const op_cost cost = op_cost_of(&e->runner.program, o, typical_step(workload, &steps));
    return (least_seconds){
        steps * cost.bytes / e->peaks.bytes,
        steps *
            (cost.integer_operations / e->peaks.integer_operations + cost.float_operations / e->peaks.float_operations),
    };
}

engine_ceiling engine_ceiling_for(engine *e, engine_workload workload)
{
    const program *p = &e->runner.program;
    least_seconds total = {0};
    for (size_t i = 0; i < p->op_count; i++) {
        const least_seconds least = least_time(e, &p->ops[i], workload);
        total.reading += least.reading;
        total.computing += least.computing;
    }
    const double seconds = MAX_OF(total.reading, total.computing);
    return (engine_ceiling){seconds > 0 ? (double)(workload.sequences * workload.tokens) / seconds : 0,
                            total.reading > total.computing ? "bandwidth" : "compute"};
}

static char *describe_op(const op *o)
{
    strbuf name = {0};
    strbuf_append(&name, str_from(op_name(o->kind)));
    for (size_t i = 0; op_has_projections(o) && i < o->linear.projection_count; i++) {
        const gguf_tensor *weight = o->linear.projections[i].weight;
        strbuf_format(&name, "%s %s %zux%zu", i ? " +" : "", weight_traits_of(weight->type)->name, weight->shape[1],
                      weight->shape[0]);
    }
    return name.data;
}

void engine_profile_reset(engine *e)
{
    memset(e->runner.op_seconds, 0, e->runner.program.op_count * sizeof *e->runner.op_seconds);
}

engine_profile_row *engine_profile(engine *e, engine_workload workload, size_t *count)
{
    const program *p = &e->runner.program;
    engine_profile_row *rows = xcalloc(p->op_count, sizeof *rows);
    *count = 0;
    for (size_t i = 0; i < p->op_count; i++) {
        char *name = describe_op(&p->ops[i]);
        engine_profile_row *row = rows;
        while (row < rows + *count && strcmp(row->name, name) != 0)
            row++;
        *count += row == rows + *count;
        snprintf(row->name, sizeof row->name, "%s", name);
        free(name);
        const least_seconds least = least_time(e, &p->ops[i], workload);
        row->seconds += e->runner.op_seconds[i];
        row->least_seconds += MAX_OF(least.reading, least.computing);
    }
    return rows;
}
