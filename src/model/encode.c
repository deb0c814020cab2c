/* Writes as it goes: Jansson's tree of a large job's snapshot would hold up the agent's loop for seconds. */
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "model/codec.h"
#include "model/parts.h"

/* Of a list that folds. Beyond that nobody reads the items one by one, and half of the text would be blanks.
 */
#define MOST_ITEMS_SPREAD_OUT 256
#define PIECE_SIZE ((size_t)256 << 10)

typedef struct {
    Buffer *out;
    JsonLayout layout;
    size_t indent; /* for each level; 0 puts all on one line */
    size_t depth;
    bool is_empty;    /* the innermost list or object, so far */
    PieceTaker *take; /* NULL where `out` keeps the whole text */
    void *context;
} Encoder;

/* `like` is the value's counterpart in a list that folds, or NULL. */
static void encode(Encoder *encoder, const Type *type, const void *value, const void *like);

/* Most pieces are a few bytes, for which the calls would cost more than the copying. */
static inline char *take_room(Encoder *encoder, size_t length) {
    Buffer *out = encoder->out;
    if (out->capacity - out->length <= length)
        buffer_reserve(out, length);
    out->length += length;
    out->data[out->length] = '\0';
    return out->data + out->length - length;
}

static inline void put_bytes(Encoder *encoder, const char *bytes, size_t length) {
    memcpy(take_room(encoder, length), bytes, length);
}

static inline void put(Encoder *encoder, const char *text) {
    put_bytes(encoder, text, strlen(text));
}

static void put_quoted(Encoder *encoder, const char *text, size_t length) {
    char *room = take_room(encoder, length + 2);
    room[0] = room[length + 1] = '"';
    memcpy(room + 1, text, length);
}

static void put_integer(Encoder *encoder, int64_t number) {
    char digits[sizeof "-9223372036854775808"];
    char *end = digits + sizeof digits, *first = end;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--first = '-';
    put_bytes(encoder, first, (size_t)(end - first));
}

static void break_line(Encoder *encoder) {
    if (!encoder->indent)
        return;
    size_t width = encoder->depth * encoder->indent;
    char *room = take_room(encoder, 1 + width);
    room[0] = '\n';
    memset(room + 1, ' ', width);
}

static inline void open_with(Encoder *encoder, const char *bracket) {
    put(encoder, bracket);
    encoder->depth++;
    encoder->is_empty = true;
}

static inline void close_with(Encoder *encoder, const char *bracket) {
    encoder->depth--;
    if (!encoder->is_empty)
        break_line(encoder);
    put(encoder, bracket);
    encoder->is_empty = false;
}

static void begin_item(Encoder *encoder) {
    if (!encoder->is_empty)
        put(encoder, ",");
    encoder->is_empty = false;
    break_line(encoder);
}

static void encode_text(Encoder *encoder, const char *text) {
    if (!text) {
        put(encoder, "null");
        return;
    }
    const char *end = text;
    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    if (!*end) {
        put_quoted(encoder, text, (size_t)(end - text));
        return;
    }
    json_auto_t *json = json_text(text);
    json_append_to(encoder->out, json, 0);
}

static void end_key(Encoder *encoder) {
    put(encoder, ":");
    if (encoder->indent)
        put(encoder, " ");
}

static void begin_member(Encoder *encoder, const char *key) {
    begin_item(encoder);
    encode_text(encoder, key);
    end_key(encoder);
}

static void encode_real(Encoder *encoder, const Type *type, double value) {
    value = isnan(value) ? 0 : MIN(MAX(value, (double)type->min), (double)type->max);
    /* Most are timeouts, and printing a fraction is slow. */
    if (!signbit(value) && value <= INT32_MAX && value == (int)value) {
        put_integer(encoder, (int)value);
        put(encoder, ".0");
        return;
    }
    json_auto_t *json = json_real(value);
    json_append_to(encoder->out, json, 0);
}

/* Something stands in for a value that is unset where one is needed. */
static void encode_needed(Encoder *encoder, const Type *type, const void *value, const void *like) {
    if (type->kind == TYPE_LINK && !*(void *const *)value)
        encode(encoder, type->item, MODEL_EMPTY, NULL);
    else if (type->kind == TYPE_TEXT && !*(char *const *)value)
        encode_text(encoder, "");
    else if (type->kind == TYPE_ENUM && !enum_word(type, *(const int *)value))
        encode_text(encoder, type->words[type->count - 1]);
    else
        encode(encoder, type, value, like);
}

static void encode_field(Encoder *encoder, const Field *field, const void *record, const void *like) {
    (field->presence == REQUIRED ? encode_needed : encode)(encoder, field->type, field_at(field, record),
                                                           like ? field_at(field, like) : NULL);
}

static bool is_written(const Field *field, const void *record, const void *like) {
    if (field->presence == INTERNAL)
        return false;
    if (like)
        return !value_equal(field->type, field_at(field, record), field_at(field, like));
    return field->presence != OPTIONAL || value_is_set(field->type, field_at(field, record));
}

/* From the field `first` on, into an object that is open, and which this closes. */
static void encode_fields(Encoder *encoder, const Type *type, const void *record, size_t first,
                          const void *like) {
    for (const Field *field = type->fields + first; field < type->fields + type->count; field++) {
        if (!is_written(field, record, like))
            continue;
        begin_item(encoder);
        put_quoted(encoder, field->name, field->name_length);
        end_key(encoder);
        if (like && field->presence == OPTIONAL && !value_is_set(field->type, field_at(field, record)))
            put(encoder, "null");
        else
            encode_field(encoder, field, record, like);
    }
    close_with(encoder, "}");
}

static void encode_record(Encoder *encoder, const Type *type, const void *record, size_t first,
                          const void *like) {
    open_with(encoder, "{");
    if (like) {
        begin_item(encoder);
        put(encoder, "\"" FOLD_KEY "\":0");
    }
    encode_fields(encoder, type, record, first, like);
}

static void encode_union(Encoder *encoder, const Field *chosen, const void *value) {
    open_with(encoder, "{");
    begin_member(encoder, "type");
    encode_text(encoder, chosen->name);
    encode_fields(encoder, chosen->type, field_at(chosen, value), 0, NULL);
}

static void hand_over(Encoder *encoder) {
    encoder->take(encoder->context, encoder->out->data, encoder->out->length);
    encoder->out->length = 0;
}

static void encode_list(Encoder *encoder, const Type *type, const AnyList *list, const AnyList *like) {
    open_with(encoder, "[");
    size_t indent = encoder->indent;
    for (size_t i = 0; i < list->count; i++) {
        begin_item(encoder);
        encoder->indent = type->folds && list->count > MOST_ITEMS_SPREAD_OUT ? 0 : indent;
        encode_needed(encoder, type->item, item_at(type, list, i),
                      encoder->layout == LAYOUT_WIRE ? counterpart_of_item(type, list, i, like) : NULL);
        encoder->indent = indent;
        if (encoder->take && encoder->out->length >= PIECE_SIZE)
            hand_over(encoder);
    }
    close_with(encoder, "]");
}

static bool is_ascending(const RankList *ranks) {
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i] < (i ? ranks->items[i - 1] + 1 : 0) || ranks->items[i] >= MAX_RANKS)
            return false;
    return true;
}

static void encode_ranks(Encoder *encoder, const Type *type, const RankList *ranks) {
    if (encoder->layout != LAYOUT_WIRE || !is_ascending(ranks)) {
        encode_list(encoder, type, (const void *)ranks, NULL);
        return;
    }
    put(encoder, "\"");
    text_append_ranges(encoder->out, ranks->items, ranks->count);
    put(encoder, "\"");
}

static void encode_keyed(Encoder *encoder, const Type *type, const AnyList *list) {
    const Type *record_type = type->item->item;
    open_with(encoder, "{");
    for (size_t i = 0; i < list->count; i++) {
        const void *record = *(void **)item_at(type, list, i);
        begin_member(encoder, text_or(*(char *const *)record, ""));
        if (record_type->kind == TYPE_ROW)
            encode_field(encoder, &record_type->fields[1], record, NULL);
        else
            encode_record(encoder, record_type, record, 1, NULL);
    }
    close_with(encoder, "}");
}

static void encode_row(Encoder *encoder, const Type *type, const void *record) {
    open_with(encoder, "[");
    for (size_t i = 0; i < type->count; i++) {
        begin_item(encoder);
        encode_field(encoder, &type->fields[i], record, NULL);
    }
    close_with(encoder, "]");
}

static void encode_or_null(Encoder *encoder, const Type *type, const void *value) {
    if (value)
        encode(encoder, type, value, NULL);
    else
        put(encoder, "null");
}

static void encode_link(Encoder *encoder, const Type *type, const void *record, const void *like) {
    if (record && type->kind == TYPE_RECORD)
        encode_record(encoder, type, record, 0, like);
    else
        encode_or_null(encoder, type, record);
}

static void encode(Encoder *encoder, const Type *type, const void *value, const void *like) {
    switch (type->kind) {
    case TYPE_FLAG:
        put(encoder, *(const bool *)value ? "true" : "false");
        break;
    case TYPE_INTEGER:
        put_integer(encoder, MIN(MAX(integer_at(type, value), type->min), type->max));
        break;
    case TYPE_REAL:
        encode_real(encoder, type, *(const double *)value);
        break;
    case TYPE_TEXT:
        encode_text(encoder, *(char *const *)value);
        break;
    case TYPE_ENUM:
        encode_text(encoder, enum_word(type, *(const int *)value));
        break;
    case TYPE_MAYBE:
        encode_or_null(encoder, type->item, *(const bool *)value ? maybe_item(type, value) : NULL);
        break;
    case TYPE_LINK:
        encode_link(encoder, type->item, *(void *const *)value, like ? *(void *const *)like : NULL);
        break;
    case TYPE_RANKS:
        encode_ranks(encoder, type, value);
        break;
    case TYPE_LIST:
        encode_list(encoder, type, value, like);
        break;
    case TYPE_KEYED:
        encode_keyed(encoder, type, value);
        break;
    case TYPE_RECORD:
        encode_record(encoder, type, value, 0, NULL);
        break;
    case TYPE_ROW:
        encode_row(encoder, type, value);
        break;
    case TYPE_UNION:
        encode_union(encoder, union_case(type, value), value);
        break;
    }
}

static size_t indent_of(JsonLayout layout) {
    return layout == LAYOUT_WIDE ? 2 : layout == LAYOUT_NARROW;
}

void value_encode(Buffer *out, const Type *type, const void *value, JsonLayout layout) {
    encode(&(Encoder){.out = out, .layout = layout, .indent = indent_of(layout)}, type, value, NULL);
}

void value_encode_in_pieces(const Type *type, const void *value, JsonLayout layout, PieceTaker *take,
                            void *context) {
    AUTO_BUFFER Buffer piece = {0};
    Encoder encoder = {
        .out = &piece, .layout = layout, .indent = indent_of(layout), .take = take, .context = context};
    encode(&encoder, type, value, NULL);
    hand_over(&encoder);
}

static void add_length(void *context, const char *bytes, size_t length) {
    (void)bytes;
    *(size_t *)context += length;
}

size_t value_encoded_size(const Type *type, const void *value, JsonLayout layout) {
    size_t size = 0;
    value_encode_in_pieces(type, value, layout, add_length, &size);
    return size;
}
