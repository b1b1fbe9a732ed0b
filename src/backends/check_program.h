/* The program behind a check_case. */
#pragma once

#include "backends/check.h"

/* Token ids run up to this. */
enum { CHECK_VOCABULARY = 37 };

/* The tensors live in the program's constants. */
void check_build_program(const check_case *c, program *p);
