#include "text/jinja/jinja.h"

#include "base/memory.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"
#include "text/jinja/scopes.h"

typedef struct {
    guard guard;
    str_view source;
    jinja_template *template;
    jinja_tokens tokens;
    json_t *scratch;
} compilation;

static void compile_guarded(void *context)
{
    compilation *c = context;
    if (c->source.size > LIMIT_TEMPLATE_BYTES)
        guard_fail(&c->guard, BURRO_TOO_LARGE, "the source is larger than %d MiB", LIMIT_TEMPLATE_BYTES >> 20);
    jinja_tokenize(&c->guard, c->source, &c->template->memory, &c->tokens);
    parser p = {.guard = &c->guard, .memory = &c->template->memory, .token = c->tokens.items};
    c->template->root.statements = parse_template(&p);
    scopes_resolve(&c->guard, c->template, c->scratch);
}

burro_status jinja_compile(str_view source, jinja_template **out, burro_error *err)
{
    compilation c = {.source = source, .template = xcalloc(1, sizeof *c.template), .scratch = json_array()};
    const burro_status status = guard_run(&c.guard, compile_guarded, &c, err);
    free(c.tokens.items);
    json_decref(c.scratch);
    if (status != BURRO_OK)
        jinja_destroy(c.template);
    *out = status == BURRO_OK ? c.template : NULL;
    return status;
}

void jinja_destroy(jinja_template *template)
{
    if (!template)
        return;
    arena_free(&template->memory);
    free(template);
}

static value borrow_string(render *r, const char *text, size_t size)
{
    if (size > LIMIT_TEMPLATE_MEMORY_BYTES)
        guard_fail(&r->guard, BURRO_TOO_LARGE, "a string is larger than %d MiB", LIMIT_TEMPLATE_MEMORY_BYTES >> 20);
    return value_string((str_view){text, size});
}

/* Strings stay where Jansson has them. */
static value value_from_json(render *r, const json_t *json)
{
    guard_check_stack(&r->guard);
    switch (json_typeof(json)) {
    case JSON_STRING:
        return borrow_string(r, json_string_value(json), json_string_length(json));
    case JSON_INTEGER:
        return value_integer(json_integer_value(json));
    case JSON_REAL:
        return value_float(json_real_value(json));
    case JSON_TRUE:
    case JSON_FALSE:
        return value_bool(json_is_true(json));
    case JSON_ARRAY: {
        const size_t count = json_array_size(json);
        value *items = heap_values(r, count);
        for (size_t i = 0; i < count; i++)
            items[i] = value_from_json(r, json_array_get(json, i));
        return value_array(VALUE_LIST, items, count);
    }
    case JSON_OBJECT: {
        json_t *object = (json_t *)json; /* Jansson's iterators change nothing, but do not say so */
        dict *map = dict_create(r, json_object_size(json));
        for (void *entry = json_object_iter(object); entry; entry = json_object_iter_next(object, entry))
            dict_append(r, map, borrow_string(r, json_object_iter_key(entry), json_object_iter_key_len(entry)),
                        value_from_json(r, json_object_iter_value(entry)));
        return value_dict(map);
    }
    case JSON_NULL:
        break;
    }
    return value_none();
}

typedef struct {
    render render;
    const jinja_template *template;
    const json_t *variables;
} rendering;

static void render_guarded(void *context)
{
    rendering *job = context;
    render *r = &job->render;
    frame *inputs = frame_enter(r, &job->template->inputs, NULL);
    for (const scope_variable *input = job->template->inputs.variables; input; input = input->next) {
        const json_t *given = json_object_getn(job->variables, input->name.data, input->name.size);
        const builtin *global = builtin_find(builtin_globals, input->name);
        if (given || global)
            inputs->slots[input->slot] = given ? value_from_json(r, given) : builtin_bind(r, global, value_none());
    }
    const block *root = &job->template->root;
    execute(r, frame_enter(r, &root->scope, inputs), root->statements);
}

burro_status jinja_render(const jinja_template *template, const json_t *variables, int64_t step_limit, strbuf *out,
                          burro_error *err)
{
    const size_t size_before = out->size;
    rendering job = {
        .render = {.steps_left = step_limit,
                   .step_limit = step_limit,
                   .out = out,
                   .out_limit = size_before + LIMIT_TEMPLATE_OUTPUT_BYTES},
        .template = template,
        .variables = variables,
    };
    const burro_status status = guard_run(&job.render.guard, render_guarded, &job, err);
    heap_free(&job.render.heap);
    if (status == BURRO_OK)
        strbuf_append(out, str_from("")); /* so that even an empty output is a C string */
    else
        strbuf_truncate(out, size_before);
    return status;
}
