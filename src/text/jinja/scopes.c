#include "text/jinja/scopes.h"

typedef struct resolver {
    const struct resolver *outer; /* NULL for the inputs */
    scope *scope;
    json_t *slots; /* by name; null for an input that this scope has read but not set */
    guard *guard;
    arena *memory;
    json_t *scratch; /* owns every `slots` */
} resolver;

static void resolve_block(const resolver *v, statement *statements);

static resolver open_scope(const resolver *outer, scope *inner)
{
    resolver v = *outer;
    v.outer = outer;
    v.scope = inner;
    v.slots = json_object();
    if (json_array_append_new(v.scratch, v.slots) != 0)
        guard_fail(v.guard, BURRO_NO_MEMORY, "out of memory");
    return v;
}

static json_t *slot_of(const resolver *v, str_view name)
{
    return json_object_getn(v->slots, name.data, name.size);
}

static void note_slot(const resolver *v, str_view name, json_t *slot)
{
    if (json_object_setn_new_nocheck(v->slots, name.data, name.size, slot) != 0)
        guard_fail(v->guard, BURRO_NO_MEMORY, "out of memory");
}

static scope_variable *add_variable(const resolver *v, str_view name)
{
    scope_variable *variable = arena_allocate(v->memory, sizeof *variable);
    *variable = (scope_variable){.next = v->scope->variables, .name = name, .slot = v->scope->slot_count++};
    v->scope->variables = variable;
    note_slot(v, name, json_integer(variable->slot));
    return variable;
}

static bool is_known(const resolver *v, str_view name)
{
    while (v->outer && !slot_of(v, name))
        v = v->outer;
    return v->outer != NULL;
}

/* A name that no scope owns becomes an input. */
static variable_place find_place(const resolver *v, str_view name)
{
    for (uint32_t hops = 0;; hops++, v = v->outer) {
        const json_t *slot = slot_of(v, name);
        if (json_is_integer(slot))
            return (variable_place){hops, (uint32_t)json_integer_value(slot)};
        if (!v->outer)
            return (variable_place){hops, add_variable(v, name)->slot};
    }
}

static void resolve_expression(const resolver *v, expression *e)
{
    if (!e)
        return;
    v->guard->line = e->line;
    guard_check_stack(v->guard);
    if (e->kind == EXPRESSION_VARIABLE) {
        if (!is_known(v, e->name))
            note_slot(v, e->name, json_null());
        e->place = find_place(v, e->name);
    }
    resolve_expression(v, e->subject);
    for (expression *operand = e->operands; operand; operand = operand->next)
        resolve_expression(v, operand);
}

typedef enum { SET_ON_ENTRY, SET_ALWAYS, SET_UNDER_IF } assignment_time;

static void resolve_target(const resolver *v, expression *target, assignment_time time)
{
    if (!target)
        return;
    guard_check_stack(v->guard);
    for (expression *part = target->operands; part; part = part->next)
        resolve_target(v, part, time);
    if (target->kind == EXPRESSION_ATTRIBUTE)
        resolve_expression(v, target->subject);
    if (target->kind != EXPRESSION_VARIABLE)
        return;
    if (!json_is_integer(slot_of(v, target->name))) {
        const bool starts_as_copy = time == SET_UNDER_IF || (time == SET_ALWAYS && is_known(v, target->name));
        const variable_place original = starts_as_copy ? find_place(v, target->name) : (variable_place){0};
        scope_variable *variable = add_variable(v, target->name);
        variable->starts_as_copy = starts_as_copy;
        variable->original = original;
    }
    target->place = find_place(v, target->name);
}

/* The parts of the statements that belong to this scope itself. */
static void resolve_own_parts(const resolver *v, statement *statements, assignment_time time)
{
    for (statement *s = statements; s; s = s->next) {
        if (s->kind != STATEMENT_IF) {
            if (s->kind != STATEMENT_CAPTURE)
                resolve_expression(v, s->source);
            if (s->kind != STATEMENT_FOR && s->kind != STATEMENT_WITH)
                resolve_target(v, s->target, time);
            continue;
        }
        for (statement *branch = s; branch; branch = statement_elif(branch)) {
            resolve_expression(v, branch->source);
            resolve_own_parts(v, branch->body.statements, SET_UNDER_IF);
            if (!statement_elif(branch))
                resolve_own_parts(v, branch->otherwise.statements, SET_UNDER_IF);
        }
    }
}

static void resolve_body(const resolver *outer, statement *s)
{
    const resolver v = open_scope(outer, &s->body.scope);
    resolve_target(&v, s->provided, SET_ON_ENTRY);
    if (s->kind == STATEMENT_FOR || s->kind == STATEMENT_WITH)
        resolve_target(&v, s->target, SET_ON_ENTRY);
    for (size_t i = 0; i < IMPLICIT_COUNT; i++)
        resolve_target(&v, s->implicit[i], SET_ON_ENTRY);
    for (expression *parameter = s->parameters; parameter; parameter = parameter->next)
        resolve_target(&v, parameter, SET_ON_ENTRY);
    for (expression *parameter = s->parameters; parameter; parameter = parameter->next)
        resolve_expression(&v, parameter->subject);
    resolve_block(&v, s->body.statements);
    if (s->kind == STATEMENT_CAPTURE)
        resolve_expression(&v, s->source);
}

static void resolve_loop_extras(const resolver *outer, statement *s)
{
    if (s->condition) {
        const resolver v = open_scope(outer, &s->condition_scope);
        resolve_target(&v, s->condition_target, SET_ON_ENTRY);
        resolve_expression(&v, s->condition);
    }
    if (s->otherwise.statements) {
        const resolver v = open_scope(outer, &s->otherwise.scope);
        resolve_block(&v, s->otherwise.statements);
    }
}

static void resolve_inner_scopes(const resolver *v, statement *statements)
{
    for (statement *s = statements; s; s = s->next) {
        for (statement *branch = s->kind == STATEMENT_IF ? s : NULL; branch; branch = statement_elif(branch)) {
            resolve_inner_scopes(v, branch->body.statements);
            if (!statement_elif(branch))
                resolve_inner_scopes(v, branch->otherwise.statements);
        }
        if (s->kind == STATEMENT_FOR)
            resolve_loop_extras(v, s);
        if (s->kind == STATEMENT_FOR || s->kind >= STATEMENT_CAPTURE)
            resolve_body(v, s);
    }
}

static void resolve_block(const resolver *v, statement *statements)
{
    resolve_own_parts(v, statements, SET_ALWAYS);
    resolve_inner_scopes(v, statements);
}

void scopes_resolve(guard *g, struct jinja_template *template, json_t *scratch)
{
    const resolver shared = {.guard = g, .memory = &template->memory, .scratch = scratch};
    resolver inputs = open_scope(&shared, &template->inputs);
    inputs.outer = NULL;
    const resolver root = open_scope(&inputs, &template->root.scope);
    resolve_block(&root, template->root.statements);
}
