/* From text straight to records. Each function here takes its whole value from the scanner, even one that it
 * refuses, so that a text which is not JSON is always told from one with a wrong field. */
#include <errno.h>
#include <math.h>

#include "model/codec.h"
#include "model/map.h"
#include "model/parts.h"
#include "model/refusal.h"

/* Bounds what a few bytes of ranges can make this process allocate. */
#define MOST_RANKS_IN_RANGES (16 * (size_t)MAX_RANKS)
#define ROUNDING 1e-14

typedef struct {
    Scanner scanner;
    Error *error;
    Memo *memo;
    bool salvages;
    size_t ranks_in_ranges;
} Decoder;

/* `like` is the value's counterpart in a list that folds, or NULL. */
static int decode(Decoder *decoder, const Trail *trail, const Type *type, void *value, const void *like);

static int skip_as_not(Decoder *decoder, const Trail *trail, const Type *type) {
    scan_skip(&decoder->scanner);
    return refuse_as_not(decoder->error, trail, type);
}

static char *text_of(Span span) {
    return xstrndup(span.bytes, span.length);
}

/* Tools that know only doubles write a large whole number as 1e+15. */
static bool read_integer(const Type *type, void *value, Numeral number) {
    double real = number.real;
    if (!number.is_integer && !(real > -0x1p63 && real < 0x1p63 && real == (double)(int64_t)real))
        return false;
    int64_t whole = number.is_integer ? number.integer : (int64_t)real;
    if (type->size == sizeof(int))
        *(int *)value = (int)whole;
    else
        *(int64_t *)value = whole;
    return whole >= type->min && whole <= type->max;
}

/* A limit may have been rounded outwards on its way through text. */
static bool read_real(const Type *type, double *value, double number) {
    *value = MIN(MAX(number, (double)type->min), (double)type->max);
    return fabs(number - *value) <= fabs(*value) * ROUNDING;
}

static int decode_number(Decoder *decoder, const Trail *trail, const Type *type, void *value) {
    Numeral number;
    if (!scan_number(&decoder->scanner, &number))
        return skip_as_not(decoder, trail, type);
    bool fits =
        type->kind == TYPE_REAL ? read_real(type, value, number.real) : read_integer(type, value, number);
    return fits ? 0 : refuse_as_not(decoder->error, trail, type);
}

static int decode_text(Decoder *decoder, const Trail *trail, const Type *type, char **value) {
    Scanner *scanner = &decoder->scanner;
    Span span;
    if (scan_string(scanner, &span)) {
        *value = text_of(span);
        return 0;
    }
    if (!type->takes_lines || !scan_open(scanner, '['))
        return skip_as_not(decoder, trail, type);
    Buffer lines = {0};
    int result = 0;
    for (size_t i = 0; scan_item(scanner, i); i++) {
        if (scan_string(scanner, &span))
            buffer_append(&lines, span.bytes, span.length);
        else
            result = skip_as_not(decoder, trail, type);
        buffer_append_text(&lines, "\n");
    }
    *value = buffer_take(&lines);
    return result;
}

static int decode_enum(Decoder *decoder, const Trail *trail, const Type *type, int *value) {
    Span word;
    if (!scan_string(&decoder->scanner, &word))
        return skip_as_not(decoder, trail, type);
    for (*value = 0; (size_t)*value < type->count; ++*value)
        if (span_is(word, type->words[*value]))
            return 0;
    return refuse_as_not(decoder->error, trail, type);
}

static int decode_field(Decoder *decoder, const Trail *trail, const Field *field, void *record,
                        const void *like) {
    if (field->presence == INTERNAL) {
        scan_skip(&decoder->scanner);
        return 0;
    }
    if (field->presence != REQUIRED && scan_word(&decoder->scanner, "null"))
        return 0;
    int result = decode(decoder, &(Trail){trail, field->name, 0}, field->type, field_at(field, record),
                        like ? field_at(field, like) : NULL);
    if (result == 0 || !decoder->salvages || field->presence == REQUIRED)
        return result;
    value_release(field->type, field_at(field, record));
    return 0;
}

static uint64_t bit_of(size_t field) {
    return UINT64_C(1) << field;
}

static int check_given(const Decoder *decoder, const Trail *trail, const Type *type, uint64_t given) {
    for (size_t i = 0; i < type->count; i++)
        if (type->fields[i].presence == REQUIRED && !(given & bit_of(i)))
            return refuse(decoder->error, &(Trail){trail, type->fields[i].name, 0}, "is missing");
    return 0;
}

static void unfold(const Decoder *decoder, void *record, uint64_t given, const void *like) {
    if (decoder->memo) {
        model_borrow(record, like, ~given);
        return;
    }
    const Type *type = model_type(record);
    for (size_t i = 0; i < type->count; i++) {
        const Field *field = &type->fields[i];
        if (!(given & bit_of(i)))
            value_copy(field->type, field_at(field, record), field_at(field, like));
    }
}

/* The index of the field, or the number of fields. They mostly come in order, so `next` is tried first. */
static size_t find_field(const Type *type, Span key, size_t next) {
    for (size_t tried = 0; tried < type->count; tried++, next++) {
        next = next < type->count ? next : 0;
        const Field *field = &type->fields[next];
        if (field->name_length == key.length && memcmp(field->name, key.bytes, key.length) == 0)
            return next;
    }
    return type->count;
}

/* The fields before `first` are filled already. Only a record that is linked to has a counterpart. */
static int decode_record(Decoder *decoder, const Trail *trail, const Type *type, void *record, size_t first,
                         const void *like) {
    Scanner *scanner = &decoder->scanner;
    if (!scan_open(scanner, '{'))
        return skip_as_not(decoder, trail, type);
    uint64_t given = bit_of(first) - 1;
    bool is_folded = false;
    int result = 0;
    Span key;
    for (size_t count = 0, next = first; scan_member(scanner, count, &key); count++) {
        bool is_fold = count == 0 && span_is(key, FOLD_KEY);
        is_folded |= is_fold && like;
        if (is_fold && !like)
            result = refuse(decoder->error, trail, "is folded, and follows nothing like it");
        size_t index = is_fold || result < 0 ? type->count : find_field(type, key, next);
        if (index < first || index == type->count) {
            scan_skip(scanner);
            continue;
        }
        const Field *field = &type->fields[index];
        /* The last of a key counts. It may not fold, or a short text could have one counterpart copied for
         * ever. */
        bool is_repeated = given & bit_of(index);
        if (is_repeated)
            value_release(field->type, field_at(field, record));
        given |= bit_of(index);
        next = index + 1;
        result = decode_field(decoder, trail, field, record, is_repeated ? NULL : like);
    }
    if (result == 0 && is_folded)
        unfold(decoder, record, given, like);
    return result < 0 || is_folded ? result : check_given(decoder, trail, type, given);
}

static int decode_row(Decoder *decoder, const Trail *trail, const Type *type, void *record) {
    if (!scan_open(&decoder->scanner, '['))
        return skip_as_not(decoder, trail, type);
    uint64_t given = 0;
    int result = 0;
    for (size_t i = 0; scan_item(&decoder->scanner, i); i++) {
        if (result < 0 || i >= type->count) {
            scan_skip(&decoder->scanner);
            continue;
        }
        given |= bit_of(i);
        result = decode_field(decoder, trail, &type->fields[i], record, NULL);
    }
    return result < 0 ? result : check_given(decoder, trail, type, given);
}

/* A record that is folded, and differs in nothing, is shared. */
static int decode_link(Decoder *decoder, const Trail *trail, const Type *type, void **link,
                       const void *like) {
    static const char SAME[] = "{\"" FOLD_KEY "\":0}";
    Scanner *scanner = &decoder->scanner;
    size_t length = strlen(SAME);
    if (like && (size_t)(scanner->end - scanner->at) >= length && memcmp(scanner->at, SAME, length) == 0) {
        scanner->at += length;
        *link = model_add_reference(like);
        return 0;
    }
    *link = model_new(type);
    return type->kind == TYPE_RECORD ? decode_record(decoder, trail, type, *link, 0, like)
                                     : decode(decoder, trail, type, *link, NULL);
}

static int charge_ranks(Decoder *decoder, const Trail *trail, size_t count) {
    decoder->ranks_in_ranges += count;
    return decoder->ranks_in_ranges > MOST_RANKS_IN_RANGES
               ? refuse(decoder->error, trail, "has too many ranks")
               : 0;
}

static int decode_recurring(Decoder *decoder, const Trail *trail, const Type *type, void *value) {
    Scanner *scanner = &decoder->scanner;
    char *text = (char *)scanner->at;
    const MemoEntry *known = memo_find(decoder->memo, type, text, (size_t)(scanner->end - text));
    if (known) {
        scanner->at += known->length;
        value_copy(type, value, known->value);
        return charge_ranks(decoder, trail, known->ranks_in_ranges);
    }
    size_t ranks_before = decoder->ranks_in_ranges;
    int result = decode(decoder, trail, type, value, NULL);
    if (result == 0 && !scanner->broken_at)
        memo_add(decoder->memo, &(MemoEntry){type, value, text, (size_t)(scanner->at - text),
                                             decoder->ranks_in_ranges - ranks_before});
    return result;
}

static int decode_list(Decoder *decoder, const Trail *trail, const Type *type, AnyList *list,
                       const AnyList *like) {
    if (!scan_open(&decoder->scanner, '['))
        return skip_as_not(decoder, trail, type);
    bool recurs = !like && memo_covers(decoder->memo, type);
    int result = 0;
    for (size_t i = 0; scan_item(&decoder->scanner, i); i++) {
        if (result < 0) {
            scan_skip(&decoder->scanner);
            continue;
        }
        size_t index = list->count++, size = type->item->size;
        if (index == list->capacity) {
            list->capacity = MAX(2 * index, like && like->count ? like->count : 2);
            list->items = xreallocarray(list->items, list->capacity, size);
        }
        void *item = memset(item_at(type, list, index), 0, size);
        Trail inner = {trail, NULL, i};
        result =
            recurs ? decode_recurring(decoder, &inner, type->item, item)
                   : decode(decoder, &inner, type->item, item, counterpart_of_item(type, list, index, like));
        if (result == 0 || !decoder->salvages)
            continue;
        result = 0;
        value_release(type->item, item);
        list->count -= type->item->kind == TYPE_LINK || type->item->kind == TYPE_TEXT;
    }
    return result;
}

static int decode_ranks(Decoder *decoder, const Trail *trail, const Type *type, RankList *ranks) {
    Span span;
    if (!scan_string(&decoder->scanner, &span))
        return decode_list(decoder, trail, type, (void *)ranks, NULL);
    AUTO_FREE char *text = text_of(span);
    if (!numbers_parse(ranks, text, MAX_RANKS))
        return refuse(decoder->error, trail, "must be ascending ranks, as in \"0-3,8\"");
    return charge_ranks(decoder, trail, ranks->count);
}

/* Where a key comes twice, its last record takes the place of the first. */
static int decode_keyed(Decoder *decoder, const Trail *trail, const Type *type, AnyList *list) {
    if (!scan_open(&decoder->scanner, '{'))
        return skip_as_not(decoder, trail, type);
    const Type *item = type->item->item;
    AUTO_MAP Map places = {.type = &Count_type}; /* from 1 */
    int result = 0;
    Span key;
    for (size_t i = 0; scan_member(&decoder->scanner, i, &key); i++) {
        if (result < 0 && !decoder->salvages) {
            scan_skip(&decoder->scanner);
            continue;
        }
        AUTO_MODEL void *record = model_new(item);
        Trail keyed = {trail, *(char **)record = text_of(key), 0};
        result = item->kind == TYPE_ROW ? decode_field(decoder, &keyed, &item->fields[1], record, NULL)
                                        : decode_record(decoder, &keyed, item, record, 1, NULL);
        if (result < 0)
            continue;
        Count *place = map_entry(&places, key_of_text(keyed.name));
        if (!*place) {
            *(void **)list_open_gap(list, list->count, sizeof record) = NULL;
            *place = (Count)list->count;
        }
        MODEL_REPLACE(*(void **)item_at(type, list, (size_t)*place - 1), model_add_reference(record));
    }
    return decoder->salvages ? 0 : result;
}

/* Looks ahead for the "type", which heeler writes first. Returns the problem, or NULL. */
static const char *find_case(const Scanner *scanner, const Type *type, size_t *chosen) {
    Scanner ahead = {.at = scanner->at, .end = scanner->end, .depth = scanner->depth};
    const char *problem = "is missing";
    Span word;
    bool is_object = scan_open(&ahead, '{');
    for (size_t i = 0; is_object && scan_member(&ahead, i, &word); i++) {
        if (span_is(word, "type") && scan_string(&ahead, &word)) {
            *chosen = find_field(type, word, 0);
            problem = *chosen < type->count ? NULL : "is not known";
            break;
        }
        scan_skip(&ahead);
    }
    buffer_release(&ahead.unescaped);
    return problem;
}

static int decode_union(Decoder *decoder, const Trail *trail, const Type *type, void *value) {
    size_t index = 0;
    const char *problem = find_case(&decoder->scanner, type, &index);
    if (problem) {
        scan_skip(&decoder->scanner);
        return refuse(decoder->error, &(Trail){trail, "type", 0}, problem);
    }
    const Field *chosen = &type->fields[index];
    *(int *)value = (int)index;
    return decode(decoder, &(Trail){trail, chosen->name, 0}, chosen->type, field_at(chosen, value), NULL);
}

static int decode(Decoder *decoder, const Trail *trail, const Type *type, void *value, const void *like) {
    Scanner *scanner = &decoder->scanner;
    switch (type->kind) {
    case TYPE_FLAG:
        *(bool *)value = scan_word(scanner, "true");
        return *(bool *)value || scan_word(scanner, "false") ? 0 : skip_as_not(decoder, trail, type);
    case TYPE_INTEGER:
    case TYPE_REAL:
        return decode_number(decoder, trail, type, value);
    case TYPE_TEXT:
        return decode_text(decoder, trail, type, value);
    case TYPE_ENUM:
        return decode_enum(decoder, trail, type, value);
    case TYPE_MAYBE:
        *(bool *)value = !scan_word(scanner, "null");
        return *(bool *)value ? decode(decoder, trail, type->item, maybe_item(type, value), NULL) : 0;
    case TYPE_LINK:
        return decode_link(decoder, trail, type->item, value, like ? *(void *const *)like : NULL);
    case TYPE_RANKS:
        return decode_ranks(decoder, trail, type, value);
    case TYPE_LIST:
        return decode_list(decoder, trail, type, value, like);
    case TYPE_KEYED:
        return decode_keyed(decoder, trail, type, value);
    case TYPE_RECORD:
        return decode_record(decoder, trail, type, value, 0, NULL);
    case TYPE_ROW:
        return decode_row(decoder, trail, type, value);
    case TYPE_UNION:
        break;
    }
    return decode_union(decoder, trail, type, value);
}

static int decode_document(Decoder *decoder, const Type *type, void *value, const char *bytes,
                           size_t length) {
    const char *start = text_or(bytes, "");
    Scanner *scanner = &decoder->scanner;
    *scanner = (Scanner){.at = start, .end = start + length};
    int result = decode(decoder, NULL, type, value, NULL);
    if (!decoder->salvages)
        scan_finish(scanner);
    if (scanner->broken_at)
        result = refuse_syntax(decoder->error, scanner, start);
    if (result < 0)
        value_release(type, value);
    buffer_release(&scanner->unescaped);
    return result;
}

int value_decode_with(Memo *memo, const Type *type, void *value, const char *bytes, size_t length,
                      Error *error) {
    return decode_document(&(Decoder){.error = error, .memo = memo}, type, value, bytes, length);
}

int value_decode(const Type *type, void *value, const char *bytes, size_t length, Error *error) {
    return value_decode_with(NULL, type, value, bytes, length, error);
}

bool value_salvage(const Type *type, void *value, const char *bytes, size_t length) {
    return decode_document(&(Decoder){.salvages = true}, type, value, bytes, length) == 0;
}

void *model_decode(const Type *type, const char *bytes, size_t length, Error *error) {
    void *record = model_new(type);
    if (value_decode(type, record, bytes, length, error) == 0)
        return record;
    model_unref(record);
    return NULL;
}
