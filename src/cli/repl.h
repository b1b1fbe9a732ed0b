#pragma once

#include "cli/conversation.h"

/* Chats at the terminal until /bye or Ctrl+D. A failed reply is reported and the chat goes on. */
void repl_run(conversation *c);
