#pragma once

#include <jansson.h>

/* Prints the figures in the last object of a reply on stderr, laid out as Ollama does. */
void statistics_print(const json_t *last);
