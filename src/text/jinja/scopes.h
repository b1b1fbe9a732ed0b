/* Gives every variable its place, so that rendering looks up no names.
 *
 * Jinja's scoping is static. A scope owns every name that it sets anywhere, and all of a scope is known before the
 * scopes inside it are looked at. A name that is read first, or set only under an `if`, starts as the variable of the
 * enclosing scope or of the caller; setting it never changes that one. */
#pragma once

#include <jansson.h>

#include "text/jinja/syntax.h"

/* `scratch` is an empty array that the caller frees, also on failure. */
void scopes_resolve(guard *g, struct jinja_template *template, json_t *scratch);
