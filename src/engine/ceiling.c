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

static least_seconds least_time(runner_part *part, const op *o, engine_workload workload)
{
    if (part->device.class->measure && part->peaks.bytes == 0)
        part->peaks = part->device.class->measure(part->backend);
    double steps = 0;
    op_cost cost = op_cost_of(part->program, o, typical_step(workload, &steps));
    if (part->device.class->multiplies_shorts && part->device.class->multiplies_shorts(part->backend, o))
        cost =
            (op_cost){.bytes = cost.bytes, .integer_operations = cost.integer_operations + 2 * cost.float_operations};
    const least_seconds each = forecast_least(cost, part->peaks);
    return (least_seconds){steps * each.reading, steps * each.computing};
}

/* An op that can be streamed is in two parts, of which one runs it. */
static bool is_run(const runner *r, const runner_part *part, const op *o, engine_workload workload)
{
    const size_t tokens =
        workload.is_prompt ? runner_step_tokens(r, workload.tokens * workload.sequences) : workload.sequences;
    return runner_streams(r, tokens) ? part->device.is_gpu : !(part->device.is_gpu && o->is_streamed);
}

/* Devices take turns, so their times add up. */
engine_ceiling engine_ceiling_for(engine *e, engine_workload workload)
{
    least_seconds limited_by = {0};
    for (runner_part *part = e->runner.parts; part < e->runner.parts + e->runner.split.part_count; part++) {
        least_seconds total = {0};
        for (size_t i = 0; i < part->share.ops && !engine_failure(e); i++) {
            if (!is_run(&e->runner, part, &part->program->ops[i], workload))
                continue;
            const least_seconds least = least_time(part, &part->program->ops[i], workload);
            total.reading += least.reading;
            total.computing += least.computing;
        }
        if (total.reading > total.computing)
            limited_by.reading += total.reading;
        else
            limited_by.computing += total.computing;
    }
    const double seconds = limited_by.reading + limited_by.computing;
    return (engine_ceiling){seconds > 0 ? (double)(workload.sequences * workload.tokens) / seconds : 0,
                            limited_by.reading > limited_by.computing ? "bandwidth" : "compute"};
}

static char *describe_op(const engine *e, size_t device, const op *o)
{
    strbuf name = {0};
    if (e->runner.split.turn_count > 1)
        strbuf_format(&name, "%s ", e->placement.candidates[device].id);
    strbuf_append(&name, str_from(op_name(o->kind)));
    for (size_t i = 0; op_has_projections(o) && i < o->linear.projection_count; i++) {
        const gguf_tensor *weight = o->linear.projections[i].weight;
        strbuf_format(&name, "%s %s %zux%zu", i ? " +" : "", weight_traits_of(weight->type)->name, weight->shape[1],
                      weight->shape[0]);
    }
    return name.data;
}

void engine_profile_enable(engine *e)
{
    e->is_profiled = true;
    engine_profile_reset(e);
}

void engine_profile_reset(engine *e)
{
    for (size_t i = 0; i < e->runner.split.part_count && e->is_profiled; i++) {
        runner_part *part = &e->runner.parts[i];
        free(part->op_seconds);
        part->op_seconds = xcalloc(part->share.ops, sizeof *part->op_seconds);
    }
}

static engine_profile_row *row_named(engine_profile_row *rows, size_t *count, char *name)
{
    engine_profile_row *row = rows;
    while (row < rows + *count && strcmp(row->name, name) != 0)
        row++;
    *count += row == rows + *count;
    snprintf(row->name, sizeof row->name, "%s", name);
    free(name);
    return row;
}

engine_profile_row *engine_profile(engine *e, engine_workload workload, size_t *count)
{
    engine_profile_row *rows = xcalloc(e->model.program.op_count, sizeof *rows);
    *count = 0;
    for (size_t device = 0; device < e->runner.split.part_count; device++) {
        runner_part *part = &e->runner.parts[device];
        for (size_t i = 0; i < part->share.ops; i++) {
            const op *o = &part->program->ops[i];
            if (!is_run(&e->runner, part, o, workload))
                continue;
            engine_profile_row *row = row_named(rows, count, describe_op(e, device, o));
            const least_seconds least = least_time(part, o, workload);
            row->seconds += part->op_seconds[i];
            row->least_seconds += MAX_OF(least.reading, least.computing);
        }
    }
    return rows;
}
