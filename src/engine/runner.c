#include "engine/runner.h"

#include "backends/reference/reference.h"
#include "base/mapped_reads.h"
#include "base/memory.h"
#include "devices/host.h"
#include "weights/tensor_rows.h"

static burro_status reserve_part(runner *r, size_t index, cache_pool which, size_t count, burro_error *err)
{
    runner_part *part = &r->parts[index];
    r->at_fault = index;
    if (part->share.unit_bytes[which] == 0 || count <= part->reserved[which])
        return BURRO_OK;
    const burro_status status = part->device.class->reserve_units(part->backend, which, count, err);
    r->has_refused = status == BURRO_NO_MEMORY && part->device.is_gpu;
    if (status == BURRO_OK)
        part->reserved[which] = count;
    return status;
}

static void advise_weights(const runner_part *part, mapping_advice *advise)
{
    const program *p = part->program;
    for (const op *o = p->ops; o < p->ops + p->op_count && part->device.options.weights_are_mapped; o++) {
        for (size_t i = 0; op_has_projections(o) && i < o->linear.projection_count; i++) {
            const gguf_tensor *weight = o->linear.projections[i].weight;
            tensor_advise(weight, 0, weight->shape[1] * weight->shape[2], advise);
        }
    }
}

static burro_status load_part(runner_part *part, burro_error *err)
{
    advise_weights(part, mapped_sweep_begin);
    const burro_status status = part->device.class->create(part->program, &part->device.options, &part->backend, err);
    advise_weights(part, mapped_sweep_end);
    return status;
}

burro_status runner_open(runner *r, const plan_request *request, const plan *chosen, burro_error *err)
{
    plan_split(request, chosen, &r->split);
    r->whole = request->program;
    r->streamed_tokens = chosen->streamed_tokens;
    r->is_batch_invariant = true;
    r->window = program_window(request->program);
    memset(r->reserved, 0, sizeof r->reserved);
    /* The host comes last: its work would be lost if a GPU's allocation failed. */
    for (size_t i = request->device_count; i-- > 0;) {
        runner_part *part = &r->parts[i];
        *part = (runner_part){.program = &r->split.parts[i], .device = request->devices[i]};
        part->share = plan_share_of(request, part->program, &part->device);
        if (part->share.ops == 0)
            continue;
        r->at_fault = i;
        r->is_batch_invariant &= part->device.class->is_batch_invariant;
        TRY(load_part(part, err));
        for (cache_pool which = 0; which < CACHE_POOL_COUNT && part->device.is_gpu; which++) {
            TRY(reserve_part(r, i, which, plan_share_units(&part->share, which, chosen->reserved_pages), err));
            r->reserved[which] = MAX_OF(r->reserved[which], part->reserved[which]);
        }
    }
    return BURRO_OK;
}

void runner_close(runner *r)
{
    for (runner_part *part = r->parts; part < r->parts + r->split.part_count; part++) {
        if (part->backend)
            part->device.class->destroy(part->backend);
        free(part->op_seconds);
        *part = (runner_part){0};
    }
    split_program_free(&r->split);
}

size_t runner_unit_bytes(const runner *r, cache_pool which)
{
    size_t bytes = 0;
    for (size_t i = 0; i < r->split.part_count; i++)
        bytes += r->parts[i].share.unit_bytes[which];
    return bytes;
}

uint64_t runner_cache_bytes(const runner_part *part, const size_t units[CACHE_POOL_COUNT])
{
    uint64_t bytes = 0;
    for (cache_pool which = 0; which < CACHE_POOL_COUNT; which++)
        bytes += (uint64_t)units[which] * part->share.unit_bytes[which];
    return bytes;
}

uint64_t runner_taken_bytes(const runner_part *part)
{
    return plan_share_bytes(&part->share, 0) + runner_cache_bytes(part, part->reserved);
}

size_t runner_spare_units(const runner *r, cache_pool which)
{
    size_t units = PLAN_ANY_PAGES;
    for (const runner_part *part = r->parts; part < r->parts + r->split.part_count; part++) {
        const uint64_t spare = part->device.budget - MIN_OF(part->device.budget, runner_taken_bytes(part));
        if (part->device.is_gpu && part->share.unit_bytes[which] > 0)
            units = MIN_OF(units, spare / part->share.unit_bytes[which] + part->reserved[which] - r->reserved[which]);
    }
    return units;
}

/* What the host's memory has yet to give for `count` units. */
static uint64_t host_bytes_wanted(const runner_part *part, cache_pool which, size_t count, size_t written)
{
    const uint64_t unit_bytes = part->share.unit_bytes[which];
    if (!part->device.is_gpu)
        return unit_bytes > 0 ? (count - MIN_OF(count, written)) * unit_bytes + part->share.working_bytes : 0;
    const uint64_t taken = runner_taken_bytes(part), held = MAX_OF(taken, part->device.own_bytes);
    const uint64_t wanted = taken + (count - MIN_OF(count, part->reserved[which])) * unit_bytes;
    return wanted - MIN_OF(wanted, held);
}

burro_status runner_reserve(runner *r, cache_pool which, size_t count, const size_t written[CACHE_POOL_COUNT],
                            burro_error *err)
{
    /* Asking first turns the kernel's out-of-memory kill into an error for one request. */
    uint64_t wanted = 0, held = 0;
    for (size_t i = 0; i < r->split.part_count; i++) {
        wanted += host_bytes_wanted(&r->parts[i], which, count, written[which]);
        held += runner_cache_bytes(&r->parts[i], written);
    }
    const uint64_t available = wanted > 0 ? host_available_memory() : 0;
    r->at_fault = PLAN_HOST;
    if (wanted > available)
        return error_set(err, BURRO_NO_MEMORY,
                         "out of memory: the KV cache holds %zu tokens in %s, and only %s more is available; shorten "
                         "the conversation or close other programs",
                         written[CACHE_PAGES] * KV_PAGE_TOKENS, str_size(held).text, str_size(available).text);
    bool is_on_gpu = false;
    for (size_t i = 0; i < r->split.part_count; i++) {
        TRY(reserve_part(r, i, which, count, err));
        is_on_gpu |= r->parts[i].device.is_gpu && r->parts[i].share.unit_bytes[which] > 0;
    }
    r->reserved[which] = is_on_gpu ? MAX_OF(r->reserved[which], count) : 0;
    return BURRO_OK;
}

burro_status runner_copy_unit(runner *r, cache_pool which, size_t from, size_t to, burro_error *err)
{
    for (size_t i = 0; i < r->split.part_count; i++) {
        const runner_part *part = &r->parts[i];
        r->at_fault = i;
        if (part->share.unit_bytes[which] > 0)
            TRY(part->device.class->copy_unit(part->backend, which, from, to, err));
    }
    return BURRO_OK;
}

static void hand_over(const runner *r, const runner_part *from, const runner_part *to, const op_stretch *taker)
{
    for (size_t i = 0; i < MAX_HANDED_VALUES && taker->takes[i]; i++) {
        const value_id id = taker->takes[i];
        const value_shape *shape = &to->program->values[id];
        memcpy(to->device.class->handed_rows(to->backend, id), from->device.class->handed_rows(from->backend, id),
               r->batch.rows[shape->rows].count * shape->stride * sizeof(float));
    }
}

size_t runner_step_tokens(const runner *r, size_t waiting)
{
    return MIN_OF(waiting,
                  r->streamed_tokens > 0 && waiting >= r->streamed_tokens ? LONG_STEP_TOKENS : STEP_MAX_TOKENS);
}

burro_status runner_run(runner *r, backend_interrupt interrupt, burro_error *err)
{
    const bool streams = runner_streams(r, r->batch.rows[ROWS_TOKENS].count);
    const struct split_turn *turns = streams ? r->split.long_turns : r->split.turns;
    for (size_t i = 0; i < (streams ? r->split.long_turn_count : r->split.turn_count); i++) {
        const struct split_turn turn = turns[i];
        const runner_part *part = &r->parts[turn.part];
        if (i > 0 && interrupt.requested && interrupt.requested(interrupt.user))
            return error_set(err, BURRO_CANCELLED, "the step was interrupted");
        if (i > 0)
            hand_over(r, &r->parts[turns[i - 1].part], part, &part->program->stretches[turn.stretch]);
        r->at_fault = turn.part;
        TRY(part->device.class->run(part->backend, &r->batch, turn.stretch, interrupt, part->op_seconds, err));
    }
    return BURRO_OK;
}

static const runner_part *last_part(const runner *r)
{
    return &r->parts[r->split.turns[r->split.turn_count - 1].part];
}

burro_status runner_logits(runner *r, size_t output, float **row, burro_error *err)
{
    const runner_part *part = last_part(r);
    return part->device.class->result(part->backend, output, row, err);
}

const shortlist *runner_shortlist(runner *r, size_t output)
{
    const runner_part *part = last_part(r);
    return part->device.class->shortlist ? part->device.class->shortlist(part->backend, output) : NULL;
}

struct pool *runner_threads(runner *r)
{
    const runner_part *part = last_part(r);
    return part->device.class->threads ? part->device.class->threads(part->backend) : NULL;
}

static float *handed_row(const runner_part *part, value_id id, size_t row)
{
    return part->device.class->handed_rows(part->backend, id) + row * part->program->values[id].stride;
}

void runner_feed(runner *r, size_t row, const float *numbers)
{
    const value_id id = r->whole->fed;
    memcpy(handed_row(&r->parts[r->split.turns[0].part], id, row), numbers, r->whole->values[id].width * sizeof(float));
}

void runner_hidden(runner *r, size_t output, float *numbers)
{
    const program *p = r->whole;
    /* One copy, since reading a GPU's memory twice may be slow. */
    memcpy(numbers, handed_row(last_part(r), p->hidden, output), p->values[p->hidden].width * sizeof(float));
    reference_normalize(&p->hidden_norm, numbers, p->values[p->hidden].width, numbers);
}
