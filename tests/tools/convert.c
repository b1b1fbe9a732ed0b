/* convert FOLDER OUTPUT [MIX]: converts a Hugging Face model. The output is created when its first byte is ready. */
#include "weights/convert.h"

#include <errno.h>
#include <stdio.h>

typedef struct {
    const char *path;
    FILE *stream;
} output_file;

static burro_status write_output(void *user, const void *bytes, size_t size, burro_error *err)
{
    output_file *file = user;
    if (!file->stream)
        file->stream = fopen(file->path, "wb");
    if (!file->stream || fwrite(bytes, 1, size, file->stream) != size || fflush(file->stream) != 0)
        return error_from_errno(err, errno, "cannot write %s", file->path);
    return BURRO_OK;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    burro_error err;
    quantize_mix mix = QUANTIZE_NONE;
    output_file file = {argv[2], NULL};
    burro_status status = quantize_mix_parse(argv[3], &mix, &err);
    if (status == BURRO_OK)
        status = convert_folder(argv[1], mix, (byte_sink){write_output, &file}, (progress_sink){0}, &err);
    if (file.stream)
        fclose(file.stream);
    if (status != BURRO_OK)
        fprintf(stderr, "Error: %s\n", err.message);
    return status != BURRO_OK;
}
