#pragma once

#include "base/error.h"
#include "base/str.h"

/* Reads stdin to its end. However the text was saved, the result has no byte order mark, LF line ends, no blank lines
 * before it and at most one line end after it. Fails on text that is not UTF-8. */
burro_status piped_input_read(strbuf *out, burro_error *err);
