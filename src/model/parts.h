/* Reaches into a value by its description. For the files of model/ alone. */
#pragma once

#include "model/type.h"

/* In a list that folds, the first of each run is whole. That bounds how much a short text can stand for. */
#define FOLDED_RUN 16
#define FOLD_KEY "^"

static inline void *field_at(const Field *field, const void *record) {
    return (char *)record + field->offset;
}

static inline void *item_at(const Type *type, const AnyList *list, size_t index) {
    return list->items + index * type->item->size;
}

/* What a list's item may be told as a difference from, or NULL. `like` is the list's own counterpart. */
static inline const void *counterpart_of_item(const Type *type, const AnyList *list, size_t index,
                                              const AnyList *like) {
    if (type->folds)
        return index % FOLDED_RUN ? item_at(type, list, index - 1) : NULL;
    return like && index < like->count ? item_at(type, like, index) : NULL;
}

static inline void *maybe_item(const Type *type, const void *maybe) {
    return (char *)maybe + type->item_offset;
}

static inline const Field *union_case(const Type *type, const void *value) {
    return &type->fields[*(const int *)value];
}

static inline int64_t integer_at(const Type *type, const void *value) {
    return type->size == sizeof(int) ? *(const int *)value : *(const int64_t *)value;
}
