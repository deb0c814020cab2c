/* What can be done with any record. One that is shared is never changed, so threads may share it: to amend
 * one, copy it. */
#pragma once

#include "base/alloc.h"
#include "model/scalars.h"

/* A record on the heap, all zeroes, with one reference. */
#define MODEL_NEW(Record) ((Record *)model_new(&Record##_type))
NEVER_NULL void *model_new(const Type *type);

/* The functions that take a `record` need one from MODEL_NEW. These two accept NULL. */
#define model_ref(record) ((typeof(&*(record)))model_add_reference(record))
void *model_add_reference(const void *record);
void model_unref(const void *record);

#define AUTO_MODEL AUTO(model_unref_indirect)
static inline void model_unref_indirect(const void *pointer_to_record) {
    model_unref(*(void *const *)pointer_to_record);
}

/* Points the link at `record`, whose reference it takes, and lets go of what it pointed at. */
#define MODEL_REPLACE(link, record)     \
    do {                                \
        const void *replaced_ = (link); \
        (link) = (record);              \
        model_unref(replaced_);         \
    } while (0)

/* Gives a new record those of the lender's fields that have a bit in `fields`, with no copies of their texts
 * and lists. Both are shared from then on. */
void model_borrow(void *record, const void *lender, uint64_t fields);

bool model_is_shared(const void *record);
const Type *model_type(const void *record);

/* A new record with its own texts and lists. A copy shares what the original links to, and a clone does not.
 * NULL gives NULL. */
void *model_copy(const void *record);
void *model_clone(const void *record);

/* Makes `to` a copy of `from` in the manner of model_copy(), and frees what it held. */
void value_assign(const Type *type, void *to, const void *from);
void value_copy(const Type *type, void *to, const void *from); /* where `to` holds nothing */
bool value_equal(const Type *type, const void *a, const void *b);
bool value_is_set(const Type *type, const void *value);

/* Gives `record` each field of `newer` that would be written. */
void model_update(void *record, const void *newer);

/* Calls `visit` for the value and everything in it, outermost first. Where that returns false, the parts of
 * that value are skipped. */
typedef bool ValueVisitor(void *context, const Type *type, void *value);
void value_walk(const Type *type, void *value, ValueVisitor *visit, void *context);

/* The record, or for NULL one in which nothing is set. */
#define OR_EMPTY(record)                                 \
    ((const typeof(*(record)) *)model_or_empty((record), \
                                               sizeof(char[sizeof *(record) <= EMPTY_SIZE ? 1 : -1])))
#define EMPTY_SIZE 1024
extern const max_align_t MODEL_EMPTY[EMPTY_SIZE / sizeof(max_align_t)];
static inline const void *model_or_empty(const void *record, size_t fits) {
    (void)fits;
    return record ? record : MODEL_EMPTY;
}

/* The word for an enum's value, or NULL for one that means "unset". */
#define ENUM_WORD_OF(Enum, value) enum_word(&Enum##_type, (int)(value))
const char *enum_word(const Type *type, int value);

/* Copies of untrusted bytes, as valid UTF-8. NULL gives NULL. */
char *text_new(const char *text);
NEVER_NULL char *text_new_sized(const char *bytes, size_t length);
void text_set(char **field, const char *text);

static inline const char *text_or(const char *text, const char *fallback) {
    return text ? text : fallback;
}

/* The list takes over the item: its text, or its reference. */
#define LIST_ADD(list, ...) LIST_INSERT(list, (list).count, __VA_ARGS__)
#define LIST_INSERT(list, index, ...)                                                            \
    do {                                                                                         \
        typeof(*(list).items) added_ = __VA_ARGS__;                                              \
        *(typeof((list).items))list_open_gap(&(list), (index), sizeof(typeof(added_))) = added_; \
    } while (0)
NEVER_NULL void *list_open_gap(void *list, size_t index, size_t item_size);

/* Keeps the order of the rest, and frees nothing. */
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `item`
#define LIST_DROP_IF(list, item, condition)                 \
    do {                                                    \
        size_t kept_ = 0;                                   \
        for (size_t at_ = 0; at_ < (list).count; at_++) {   \
            typeof(*(list).items) item = (list).items[at_]; \
            if (!(condition))                               \
                (list).items[kept_++] = item;               \
        }                                                   \
        (list).count = kept_;                               \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

/* Frees `count` items from `first` on, as far as there are any. */
void list_remove(const Type *type, void *list, size_t first, size_t count);

/* Adds copies of the items, in the manner of model_copy(). */
void list_extend(const Type *type, void *list, const void *more);

/* For lists of links and texts: NULL where there is no such item. */
#define LIST_AT(list, index) ((size_t)(index) < (list).count ? (list).items[index] : NULL)
#define LIST_LAST(list) LIST_AT(list, (list).count - 1)

/* The list must not change meanwhile. */
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `item`
#define FOR_EACH(item, list)                                                                            \
    for (typeof(*(list).items) *item##_at = (list).items, item;                                         \
         item##_at && item##_at < (list).items + (list).count && (item = *item##_at, (void)item, true); \
         item##_at++)
// NOLINTEND(bugprone-macro-parentheses)
