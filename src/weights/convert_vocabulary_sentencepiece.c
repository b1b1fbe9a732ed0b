/* tokenizer.model: SentencePiece's ModelProto, a protocol buffer of which a dozen fields matter. */
#include <math.h>

#include "weights/convert_vocabulary_draft.h"

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

/* Field numbers, from sentencepiece_model.proto. */
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum { TRAINER_MODEL_TYPE = 3, TRAINER_SPACE_AS_SUFFIX = 24, TRAINER_BYTE_FALLBACK = 35 };
enum { NORMALIZER_CHARSMAP = 2, NORMALIZER_PREFIX = 3, NORMALIZER_TRIM = 4, NORMALIZER_ESCAPE = 5 };
enum { MODEL_TYPE_UNIGRAM = 1, MODEL_TYPE_BPE = 2 };

typedef struct {
    uint64_t number;
    uint64_t value; /* of a varint */
    str_view bytes; /* of any other */
} proto_field;

typedef struct {
    str_view rest;
    bool broken;
} proto_reader;

static uint64_t read_varint(proto_reader *reader)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && reader->rest.size > 0; shift += 7) {
        const uint8_t byte = (uint8_t)reader->rest.data[0];
        reader->rest = str_skip(reader->rest, 1);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader->broken = true;
    return 0;
}

/* False at the end, or once the message is broken. */
static bool next_field(proto_reader *reader, proto_field *field)
{
    if (reader->rest.size == 0 || reader->broken)
        return false;
    const uint64_t key = read_varint(reader), wire = key & 7;
    uint64_t size = 0;
    *field = (proto_field){.number = key >> 3};
    if (wire == WIRE_VARINT)
        field->value = read_varint(reader);
    else if (wire == WIRE_BYTES)
        size = read_varint(reader);
    else if (wire == WIRE_FIXED32 || wire == WIRE_FIXED64)
        size = wire == WIRE_FIXED32 ? 4 : 8;
    else
        reader->broken = true;
    reader->broken |= size > reader->rest.size;
    if (reader->broken)
        return false;
    field->bytes = (str_view){reader->rest.data, size};
    reader->rest = str_skip(reader->rest, size);
    return true;
}

/* The last field of that number in `message`, or one that holds `otherwise`. */
static proto_field find_field(str_view message, uint64_t number, uint64_t otherwise, bool *broken)
{
    proto_field found = {.value = otherwise}, field;
    proto_reader reader = {.rest = message};
    while (next_field(&reader, &field))
        if (field.number == number)
            found = field;
    *broken |= reader.broken;
    return found;
}

static burro_status not_a_model(burro_error *err)
{
    return error_set(err, BURRO_CORRUPT, "it is cut short or is not a SentencePiece model; download it again");
}

static burro_status read_settings(vocabulary_draft *draft, str_view model, burro_error *err)
{
    bool broken = false;
    const str_view trainer = find_field(model, MODEL_TRAINER, 0, &broken).bytes;
    const str_view normalizer = find_field(model, MODEL_NORMALIZER, 0, &broken).bytes;
    draft->add_space_prefix = find_field(normalizer, NORMALIZER_PREFIX, true, &broken).value;
    const char *lacking = NULL;
    if (find_field(trainer, TRAINER_MODEL_TYPE, MODEL_TYPE_UNIGRAM, &broken).value != MODEL_TYPE_BPE)
        lacking = "a model_type other than BPE";
    else if (!find_field(trainer, TRAINER_BYTE_FALLBACK, false, &broken).value)
        lacking = "no byte_fallback";
    else if (find_field(trainer, TRAINER_SPACE_AS_SUFFIX, false, &broken).value)
        lacking = "treat_whitespace_as_suffix";
    else if (find_field(normalizer, NORMALIZER_CHARSMAP, 0, &broken).bytes.size > 0)
        lacking = "a normalization rule other than identity";
    else if (find_field(normalizer, NORMALIZER_TRIM, true, &broken).value)
        lacking = "remove_extra_whitespaces";
    else if (!find_field(normalizer, NORMALIZER_ESCAPE, true, &broken).value)
        lacking = "no escape_whitespaces";
    if (broken || trainer.size == 0 || normalizer.size == 0)
        return not_a_model(err);
    return lacking ? error_set(err, BURRO_UNSUPPORTED, "burro cannot reproduce SentencePiece with %s", lacking)
                   : BURRO_OK;
}

static burro_status read_piece(vocabulary_draft *draft, int32_t id, str_view piece, burro_error *err)
{
    bool broken = false;
    const str_view spelling = find_field(piece, PIECE_TEXT, 0, &broken).bytes;
    const str_view score_bytes = find_field(piece, PIECE_SCORE, 0, &broken).bytes;
    const uint64_t type = find_field(piece, PIECE_TYPE, TOKEN_NORMAL, &broken).value;
    float score = 0;
    if (score_bytes.size == sizeof score)
        memcpy(&score, score_bytes.data, sizeof score);
    if (broken || isnan(score) || type < TOKEN_NORMAL || type > TOKEN_BYTE ||
        (type == TOKEN_BYTE && byte_token_value(spelling) < 0))
        return not_a_model(err);
    TRY(draft_define(draft, id, spelling, (token_type)type, err));
    draft->scores[id] = score;
    if (type == TOKEN_UNKNOWN)
        draft->unknown = id;
    return BURRO_OK;
}

burro_status draft_read_sentencepiece(vocabulary_draft *draft, str_view model, burro_error *err)
{
    TRY(read_settings(draft, model, err));
    proto_reader reader = {.rest = model};
    proto_field field;
    int32_t count = 0;
    while (next_field(&reader, &field))
        if (field.number == MODEL_PIECE)
            TRY(read_piece(draft, count++, field.bytes, err));
    if (count == 0)
        return not_a_model(err);
    draft->bos = draft_find(draft, str_from("<s>"));
    draft->eos = draft_find(draft, str_from("</s>"));
    draft->add_bos = true;
    return BURRO_OK;
}
