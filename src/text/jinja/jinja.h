/* The Jinja language, as transformers sets it up for chat templates. docs/templates.md lists what is covered.
 *
 * Source goes through lexer.c, the parse_*.c files and scopes.c to become the tree of syntax.h, which execute.c and
 * evaluate.c walk. A template is an untrusted program: it reaches nothing but its variables and the clock, and
 * passing a LIMIT_TEMPLATE_* gives BURRO_TOO_LARGE. An error's message starts with the line. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

typedef struct jinja_template jinja_template;

/* `source` is not kept. Bad syntax gives BURRO_CORRUPT. */
burro_status jinja_compile(str_view source, jinja_template **out, burro_error *err);
void jinja_destroy(jinja_template *template);

/* Appends the output, given a JSON object of variables. Threads may share a template. After a failure `out` holds
 * what it held before. Whatever would raise an exception in Python gives BURRO_INVALID. */
burro_status jinja_render(const jinja_template *template, const json_t *variables, int64_t step_limit, strbuf *out,
                          burro_error *err);
