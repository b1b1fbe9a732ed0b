#include "store/shard_merge.h"

#include "base/stage.h"
#include "weights/gguf_directory.h"

enum { PIECE_BYTES = 4 << 20 };

/* Keys and tensors are copied as the file spells them. Each record starts with the length of its name. */
static str_view record_between(str_view name, const char *end)
{
    const char *start = name.data - sizeof(uint64_t);
    return (str_view){start, (size_t)(end - start)};
}

static str_view key_record(const gguf_value *value)
{
    const char *end = value->data + value->count * gguf_kind_size(value->kind);
    for (size_t i = 0; value->kind == GGUF_STRING && i < value->count; i++)
        gguf_next_string(&end);
    return record_between(value->key, end);
}

/* The name, the number of dimensions, their sizes and the type, but not the offset that follows. */
static str_view tensor_record(const gguf_tensor *tensor)
{
    const char *after_name = tensor->name.data + tensor->name.size;
    uint32_t dimensions = 0;
    memcpy(&dimensions, after_name, sizeof dimensions);
    return record_between(tensor->name, after_name + 2 * sizeof(uint32_t) + dimensions * sizeof(uint64_t));
}

static bool is_kept(const gguf_value *value)
{
    return !str_starts_with(value->key, str_from("split.")) && !str_is(value->key, "general.alignment");
}

static void append_count(strbuf *header, uint64_t count)
{
    strbuf_append(header, (str_view){(const char *)&count, sizeof count});
}

static burro_status compose_header(const gguf_file *model, strbuf *header, uint64_t *data_size, burro_error *err)
{
    uint64_t key_count = 0;
    for (size_t i = 0; i < model->value_count; i++) {
        if (model->values[i].kind == GGUF_ARRAY)
            return error_set(err, BURRO_UNSUPPORTED, "cannot join the shards: the key %.*s holds nested arrays",
                             STR_ARG(model->values[i].key));
        key_count += is_kept(&model->values[i]);
    }
    strbuf_append(header, (str_view){model->shards[0].data, 8}); /* the magic and the version */
    append_count(header, model->tensor_count);
    append_count(header, key_count);
    for (size_t i = 0; i < model->value_count; i++)
        if (is_kept(&model->values[i]))
            strbuf_append(header, key_record(&model->values[i]));

    uint64_t in_shards = 0, in_tensors = 0;
    for (size_t i = 0; i < model->shard_count; i++)
        in_shards += model->shards[i].size;
    for (size_t i = 0; i < model->tensor_count; i++) {
        strbuf_append(header, tensor_record(&model->tensors[i]));
        append_count(header, *data_size);
        *data_size += ROUND_UP(model->tensors[i].bytes, GGUF_DEFAULT_ALIGNMENT);
        in_tensors += model->tensors[i].bytes;
        if (in_tensors > in_shards) /* or a small download could fill the disk */
            return error_set(err, BURRO_CORRUPT, "cannot join the shards: their tensors overlap");
    }
    return BURRO_OK;
}

static burro_status pad(byte_sink out, size_t size, burro_error *err)
{
    static const char zeros[GGUF_DEFAULT_ALIGNMENT];
    return out.write(out.user, zeros, ROUND_UP(size, GGUF_DEFAULT_ALIGNMENT) - size, err);
}

static burro_status write_all(const gguf_file *model, str_view header, byte_sink out, stage *joining, burro_error *err)
{
    TRY(out.write(out.user, header.data, header.size, err));
    TRY(pad(out, header.size, err));
    for (size_t i = 0; i < model->tensor_count; i++) {
        const gguf_tensor *tensor = &model->tensors[i];
        for (size_t done = 0; done < tensor->bytes; done += PIECE_BYTES) {
            const size_t size = MIN_OF(tensor->bytes - done, PIECE_BYTES);
            TRY(stage_tick(joining, err));
            TRY(out.write(out.user, tensor->data + done, size, err));
            os_mapping_release(tensor->data + done, size);
            joining->event.completed += ROUND_UP(size, GGUF_DEFAULT_ALIGNMENT);
        }
        TRY(pad(out, tensor->bytes, err));
    }
    return stage_report(joining, err);
}

burro_status shard_merge(const gguf_file *model, byte_sink out, progress_sink progress, burro_error *err)
{
    strbuf header = {0};
    stage joining = stage_named(progress, "joining shards");
    burro_status status = compose_header(model, &header, &joining.event.total, err);
    if (status == BURRO_OK)
        status = write_all(model, strbuf_view(&header), out, &joining, err);
    strbuf_free(&header);
    return status;
}
