#include "model/model.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "base/text.h"
#include "model/parts.h"

/* Stands before each record on the heap. */
typedef struct {
    alignas(max_align_t) const Type *type;
    _Atomic size_t references;
    const void *lender;
    uint64_t borrowed; /* a bit for each field that is the lender's */
} Header;

const max_align_t MODEL_EMPTY[EMPTY_SIZE / sizeof(max_align_t)];

static Header *header_of(const void *record) {
    return (Header *)record - 1;
}

void *model_new(const Type *type) {
    Header *header = xcalloc(1, sizeof *header + type->size);
    header->type = type;
    atomic_init(&header->references, 1);
    return header + 1;
}

void *model_add_reference(const void *record) {
    if (record)
        atomic_fetch_add_explicit(&header_of(record)->references, 1, memory_order_relaxed);
    return (void *)record;
}

/* Those with a bit in `fields`. They lie in order, so neighbours are copied together. */
static void copy_fields(const Type *type, void *to, const void *from, uint64_t fields) {
    for (size_t i = 0; i < type->count; i++) {
        size_t start = type->fields[i].offset, first = i;
        while (i < type->count && fields >> i & 1)
            i++;
        size_t end = i < type->count ? type->fields[i].offset : type->size;
        if (i > first)
            memcpy((char *)to + start, (const char *)from + start, end - start);
    }
}

void model_borrow(void *record, const void *lender, uint64_t fields) {
    copy_fields(model_type(record), record, lender, fields);
    header_of(record)->lender = model_add_reference(lender);
    header_of(record)->borrowed = fields;
}

void model_unref(const void *record) {
    if (!record || atomic_fetch_sub(&header_of(record)->references, 1) > 1)
        return;
    Header *header = header_of(record);
    const Type *type = header->type;
    if (header->lender)
        copy_fields(type, (void *)record, MODEL_EMPTY, header->borrowed);
    value_release(type, (void *)record);
    model_unref(header->lender);
    free(header);
}

bool model_is_shared(const void *record) {
    return header_of(record)->references > 1 || header_of(record)->lender;
}

const Type *model_type(const void *record) {
    return header_of(record)->type;
}

static bool is_list(const Type *type) {
    return type->kind == TYPE_LIST || type->kind == TYPE_RANKS || type->kind == TYPE_KEYED;
}

static bool is_record(const Type *type) {
    return type->kind == TYPE_RECORD || type->kind == TYPE_ROW;
}

/* The parts that lie in a value or in its own array: a list's items, a record's fields, a union's case. */
static size_t part_count(const Type *type, const void *value) {
    if (is_list(type))
        return ((const AnyList *)value)->count;
    if (type->kind == TYPE_MAYBE)
        return *(const bool *)value;
    return is_record(type) ? type->count : type->kind == TYPE_UNION;
}

typedef struct {
    const Type *type;
    void *value;
} Part;

static inline Part part_at(const Type *type, const void *value, size_t index) {
    if (is_list(type))
        return (Part){type->item, item_at(type, value, index)};
    if (type->kind == TYPE_MAYBE)
        return (Part){type->item, maybe_item(type, value)};
    const Field *field = type->kind == TYPE_UNION ? union_case(type, value) : &type->fields[index];
    return (Part){field->type, field_at(field, value)};
}

/* Most fields are numbers, or are unset, and are not worth a call. */
static inline bool may_own(const Type *type, const void *value) {
    if (type->kind == TYPE_TEXT || type->kind == TYPE_LINK || is_list(type))
        return *(void *const *)value;
    return type->kind == TYPE_MAYBE ? type->item->kind >= TYPE_TEXT : type->kind >= TYPE_RECORD;
}

/* How many of its parts to ask that of. A list may hold a million ranks. */
static size_t owner_count(const Type *type, const void *value) {
    return is_list(type) && type->item->kind < TYPE_TEXT ? 0 : part_count(type, value);
}

static void free_owned(const Type *type, void *value) {
    for (size_t i = 0, count = owner_count(type, value); i < count; i++) {
        Part part = part_at(type, value, i);
        if (may_own(part.type, part.value))
            free_owned(part.type, part.value);
    }
    if (type->kind == TYPE_LINK)
        model_unref(*(void **)value);
    else if (type->kind == TYPE_TEXT || is_list(type))
        free(*(void **)value);
}

void value_release(const Type *type, void *value) {
    free_owned(type, value);
    memset(value, 0, type->size);
}

static void *duplicate(const void *record, bool deeply);

/* Turns a value that was copied byte by byte into one that owns its parts. */
static void take_ownership(const Type *type, void *value, bool deeply) {
    void **pointer = value;
    if (type->kind == TYPE_TEXT && *pointer)
        *pointer = xstrdup(*pointer);
    if (type->kind == TYPE_LINK)
        *pointer = deeply ? duplicate(*pointer, true) : model_add_reference(*pointer);
    if (is_list(type)) {
        AnyList *list = value;
        size_t size = list->count * type->item->size;
        list->items = size ? memcpy(xmalloc(size), list->items, size) : NULL;
        list->capacity = list->count;
    }
    for (size_t i = 0, count = owner_count(type, value); i < count; i++) {
        Part part = part_at(type, value, i);
        if (may_own(part.type, part.value))
            take_ownership(part.type, part.value, deeply);
    }
}

static void *duplicate(const void *record, bool deeply) {
    if (!record)
        return NULL;
    const Type *type = model_type(record);
    void *copy = memcpy(model_new(type), record, type->size);
    take_ownership(type, copy, deeply);
    return copy;
}

void *model_copy(const void *record) {
    return duplicate(record, false);
}

void *model_clone(const void *record) {
    return duplicate(record, true);
}

void value_copy(const Type *type, void *to, const void *from) {
    if (may_own(type, memcpy(to, from, type->size)))
        take_ownership(type, to, false);
}

void value_assign(const Type *type, void *to, const void *from) {
    /* By way of a third place, since `from` may lie inside `to`. */
    AUTO_FREE void *copy = memcpy(xmalloc(type->size), from, type->size);
    take_ownership(type, copy, false);
    free_owned(type, to);
    memcpy(to, copy, type->size);
}

bool value_equal(const Type *type, const void *a, const void *b) {
    switch (type->kind) {
    case TYPE_FLAG:
    case TYPE_INTEGER:
    case TYPE_REAL:
    case TYPE_ENUM:
        return memcmp(a, b, type->size) == 0;
    case TYPE_TEXT:
        return text_equal(*(char *const *)a, *(char *const *)b);
    case TYPE_LINK:
        a = *(void *const *)a;
        b = *(void *const *)b;
        return a == b || (a && b && value_equal(type->item, a, b));
    default:
        break;
    }
    size_t count = part_count(type, a);
    if (count != part_count(type, b) ||
        (type->kind == TYPE_UNION && union_case(type, a) != union_case(type, b)))
        return false;
    for (size_t i = 0; i < count; i++) {
        Part part = part_at(type, a, i);
        if (!value_equal(part.type, part.value, part_at(type, b, i).value))
            return false;
    }
    return true;
}

bool value_is_set(const Type *type, const void *value) {
    if (type->kind == TYPE_FLAG || type->kind == TYPE_MAYBE)
        return *(const bool *)value;
    if (type->kind == TYPE_TEXT || type->kind == TYPE_LINK)
        return *(void *const *)value;
    return is_list(type) ? ((const AnyList *)value)->count > 0 : !value_equal(type, value, MODEL_EMPTY);
}

void model_update(void *record, const void *newer) {
    const Type *type = model_type(record);
    for (const Field *field = type->fields; field < type->fields + type->count; field++)
        if (field->presence < OPTIONAL ||
            (field->presence == OPTIONAL && value_is_set(field->type, field_at(field, newer))))
            value_assign(field->type, field_at(field, record), field_at(field, newer));
}

void value_walk(const Type *type, void *value, ValueVisitor *visit, void *context) {
    if (!visit(context, type, value))
        return;
    if (type->kind == TYPE_LINK && *(void **)value)
        value_walk(type->item, *(void **)value, visit, context);
    for (size_t i = 0; i < part_count(type, value); i++) {
        Part part = part_at(type, value, i);
        value_walk(part.type, part.value, visit, context);
    }
}

const char *enum_word(const Type *type, int value) {
    return value >= 0 && (size_t)value < type->count ? type->words[value] : NULL;
}

char *text_new_sized(const char *bytes, size_t length) {
    AUTO_BUFFER Buffer clean = {0};
    text_append_utf8(&clean, bytes, length);
    return xstrndup(buffer_text(&clean), clean.length);
}

char *text_new(const char *text) {
    return text ? text_new_sized(text, strlen(text)) : NULL;
}

void text_set(char **field, const char *text) {
    char *copy = text_new(text);
    free(*field);
    *field = copy;
}

void *list_open_gap(void *any_list, size_t index, size_t item_size) {
    AnyList *list = any_list;
    list->items = xgrow(list->items, &list->capacity, list->count + 1, item_size);
    char *gap = list->items + index * item_size;
    memmove(gap + item_size, gap, (list->count++ - index) * item_size);
    return gap;
}

void list_remove(const Type *type, void *any_list, size_t first, size_t count) {
    AnyList *list = any_list;
    if (first >= list->count)
        return;
    count = MIN(count, list->count - first);
    for (size_t i = first; i < first + count; i++)
        free_owned(type->item, item_at(type, list, i));
    list->count -= count;
    memmove(item_at(type, list, first), item_at(type, list, first + count),
            (list->count - first) * type->item->size);
}

void list_extend(const Type *type, void *any_list, const void *more) {
    AnyList *list = any_list;
    for (size_t i = 0, count = ((const AnyList *)more)->count; i < count; i++) {
        void *item = list_open_gap(list, list->count, type->item->size);
        take_ownership(type->item, memcpy(item, item_at(type, more, i), type->item->size), false);
    }
}
