/* The bodies of /api/generate and /api/chat. */
#pragma once

#include "server/chat.h"

typedef struct {
    chat_request chat; /* owns `messages`; the rest is borrowed from the body */
    bool is_stream;
} ollama_request;

/* Always call ollama_request_free. */
burro_status ollama_read_generate(const json_t *body, ollama_request *out, burro_error *err);
burro_status ollama_read_chat(const json_t *body, ollama_request *out, burro_error *err);
void ollama_request_free(ollama_request *request);
