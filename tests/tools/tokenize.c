/* Drives the tokenizer and its converter for tests and benchmarks.
 *
 *   tokenize convert FOLDER ROWS OUT   writes a GGUF file that holds only a vocabulary
 *   tokenize describe GGUF             prints JSON: size, end tokens, the bytes of every token's piece
 *   tokenize encode GGUF FLAGS         turns each record of text into one of tokens, and one of those tokens decoded
 *   tokenize decode GGUF               turns each record of tokens into one of text
 *   tokenize time GGUF                 prints JSON: CPU seconds to load, and to encode each record (least of three)
 *
 * Records are on standard input and output: a 32-bit size, then that many bytes. */
#include <jansson.h>
#include <stdio.h>
#include <time.h>

#include "base/memory.h"
#include "text/tokenizer.h"
#include "weights/convert_vocabulary.h"

/* Allocated to its exact size, so that a sanitizer sees any read past its end. */
static char *read_record(size_t *size)
{
    uint32_t header = 0;
    if (fread(&header, sizeof header, 1, stdin) != 1)
        return NULL;
    char *bytes = xmalloc(header);
    *size = fread(bytes, 1, header, stdin);
    return bytes;
}

static void write_record(const void *bytes, size_t size)
{
    fwrite(&(uint32_t){(uint32_t)size}, sizeof(uint32_t), 1, stdout);
    if (size > 0)
        fwrite(bytes, 1, size, stdout);
}

static burro_status convert(const char *folder, size_t rows, const char *path, burro_error *err)
{
    gguf_writer *writer = gguf_writer_create();
    gguf_writer_add_string(writer, "general.architecture", str_from("llama"));
    burro_status status = convert_vocabulary(folder, rows, writer, err);
    strbuf bytes = {0};
    gguf_writer_header(writer, &bytes);
    FILE *out = status == BURRO_OK ? fopen(path, "wb") : NULL;
    if (out) {
        fwrite(bytes.data, 1, bytes.size, out);
        fclose(out);
    }
    strbuf_free(&bytes);
    gguf_writer_destroy(writer);
    return status;
}

static void describe(const tokenizer *tok)
{
    json_t *ends = json_array(), *pieces = json_array();
    for (int32_t token = -1; token <= (int32_t)tokenizer_size(tok); token++) {
        strbuf piece = {0}, hex = {0};
        tokenizer_append_piece(tok, token, &piece);
        for (size_t i = 0; i < piece.size; i++)
            strbuf_format(&hex, "%02x", (uint8_t)piece.data[i]);
        json_array_append_new(pieces, json_string(strbuf_view(&hex).data));
        if (tokenizer_is_end(tok, token))
            json_array_append_new(ends, json_integer(token));
        strbuf_free(&piece);
        strbuf_free(&hex);
    }
    const str_view bos = tokenizer_bos_text(tok), eos = tokenizer_eos_text(tok);
    json_t *all = json_pack("{sIsososs%ss%}", "size", (json_int_t)tokenizer_size(tok), "ends", ends,
                            "pieces_from_minus_one", pieces, "bos", bos.data, bos.size, "eos", eos.data, eos.size);
    json_dumpf(all, stdout, 0);
    json_decref(all);
}

static burro_status decode(const tokenizer *tok, const int32_t *tokens, size_t count, burro_error *err)
{
    strbuf text = {0};
    const burro_status status = tokenizer_decode(tok, tokens, count, &text, err);
    write_record(text.data, text.size);
    strbuf_free(&text);
    return status;
}

static burro_status encode(const tokenizer *tok, str_view text, unsigned flags, burro_error *err)
{
    token_list tokens = {0};
    burro_status status = tokenizer_encode(tok, text, flags, &tokens, err);
    write_record(tokens.items, tokens.count * sizeof *tokens.items);
    if (status == BURRO_OK)
        status = decode(tok, tokens.items, tokens.count, err);
    free(tokens.items);
    return status;
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static burro_status time_encoding(const tokenizer *tok, str_view text, double load_seconds, burro_error *err)
{
    burro_status status = BURRO_OK;
    double least = 0;
    size_t count = 0;
    for (int i = 0; i < 3 && status == BURRO_OK; i++) {
        token_list tokens = {0};
        const double start = cpu_seconds();
        status = tokenizer_encode(tok, text, BURRO_TOKENIZE_SPECIAL, &tokens, err);
        const double seconds = cpu_seconds() - start;
        least = i == 0 ? seconds : MIN_OF(least, seconds);
        count = tokens.count;
        free(tokens.items);
    }
    printf("{\"load\": %.6f, \"encode\": %.6f, \"tokens\": %zu}\n", load_seconds, least, count);
    return status;
}

static burro_status serve(const gguf_file *file, const char *command, unsigned flags, burro_error *err)
{
    tokenizer *tok = NULL;
    const double start = cpu_seconds();
    TRY(tokenizer_create(file, &tok, err));
    const double load_seconds = cpu_seconds() - start;
    if (strcmp(command, "describe") == 0)
        describe(tok);
    burro_status status = BURRO_OK;
    size_t size = 0;
    for (char *record = NULL; status == BURRO_OK && (record = read_record(&size)); free(record)) {
        if (strcmp(command, "decode") == 0)
            status = decode(tok, (const int32_t *)record, size / sizeof(int32_t), err);
        else if (strcmp(command, "time") == 0)
            status = time_encoding(tok, (str_view){record, size}, load_seconds, err);
        else
            status = encode(tok, (str_view){record, size}, flags, err);
    }
    tokenizer_destroy(tok);
    return status;
}

int main(int count, char **arguments)
{
    if (count < 3)
        return 2;
    burro_error err;
    burro_status status = BURRO_OK;
    const unsigned long number = count > 3 ? strtoul(arguments[3], NULL, 10) : 0;
    if (count == 5 && strcmp(arguments[1], "convert") == 0) {
        status = convert(arguments[2], number, arguments[4], &err);
    } else {
        gguf_file *file = NULL;
        status = gguf_open((const char *const *)&arguments[2], 1, &file, &err);
        if (status == BURRO_OK)
            status = serve(file, arguments[1], (unsigned)number, &err);
        gguf_close(file);
    }
    if (status != BURRO_OK)
        fprintf(stderr, "Error: %s\n", err.message);
    return status != BURRO_OK;
}
