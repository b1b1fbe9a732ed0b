/* Filters, tests, methods and global functions. Each is a row in a table, which also names its parameters. */
#pragma once

#include "text/jinja/dict.h"
#include "text/jinja/render.h"

typedef struct {
    value positional; /* a tuple */
    dict *named;      /* NULL if there are none */
} arguments;

enum { BUILTIN_MAX_PARAMETERS = 4 };

typedef struct {
    value self;                          /* what is filtered or tested, or the method's object */
    value given[BUILTIN_MAX_PARAMETERS]; /* in the order of the row's parameters; absent if left out */
    arguments rest;                      /* for a variadic builtin: the further positional and all named ones */
    int variant;
} builtin_call;

typedef struct builtin {
    const char *name; /* NULL ends a table */
    value (*run)(render *r, const builtin_call *call);
    const char *parameters[BUILTIN_MAX_PARAMETERS];
    uint8_t required; /* how many of the parameters */
    bool is_variadic;
    int variant; /* tells apart the rows that share a function */
} builtin;

typedef struct bound_builtin {
    const builtin *row;
    value self;
} bound_builtin;

extern const builtin builtin_text_filters[], builtin_number_filters[], builtin_sequence_filters[], builtin_tests[];
extern const builtin builtin_string_methods[], builtin_list_methods[], builtin_dict_methods[], builtin_loop_methods[];
extern const builtin builtin_globals[];

/* NULL if there is none of that name. */
const builtin *builtin_find(const builtin *table, str_view name);
const builtin *builtin_find_filter(str_view name);

/* Fails for a filter or a test that was not found. */
_Noreturn void builtin_refuse(render *r, const char *what, str_view name);

value builtin_run(render *r, const builtin *row, value self, const arguments *given);
value builtin_bind(render *r, const builtin *row, value self);

/* Absent if `object` has no such method. */
value builtin_bind_method(render *r, value object, str_view name);

/* The length of Python's range(start, stop, step). */
size_t builtin_count_steps(int64_t start, int64_t stop, int64_t step);
