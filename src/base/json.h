/* JSON files, as people really save them. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Reads a file that holds one JSON object, with or without a byte order mark. A missing file is BURRO_NOT_FOUND. */
burro_status json_read_object(const char *path, json_t **object, burro_error *err);
