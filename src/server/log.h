/* The server's log, on stderr. It never holds a prompt or a reply. */
#pragma once

#include "base/compiler.h"

/* Until this is called, before any thread starts, nothing is written: a command's private server is silent. */
void log_enable(void);

void log_line(const char *format, ...) PRINTF_LIKE(1, 2);
