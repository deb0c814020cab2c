/* Items that were decoded lately, with their texts. Most nodes of a job send the same stacks, so the leader
 * decodes each once, and holds it once. */
#pragma once

#include "model/model.h"

enum {
    MEMO_ENTRIES = 64
};

typedef struct {
    const Type *type;
    void *value;
    char *text;
    size_t length;
    size_t ranks_in_ranges; /* that decoding it was charged */
} MemoEntry;

/* Start from {.lists = ...}. */
typedef struct {
    const Type *const *lists; /* whose items are remembered, up to a NULL; those are lists or records */
    MemoEntry entries[MEMO_ENTRIES]; /* the latest used is first */
    size_t count;
} Memo;

bool memo_covers(const Memo *memo, const Type *list); /* accepts NULL */

/* The entry whose text the bytes begin with, or NULL. */
const MemoEntry *memo_find(Memo *memo, const Type *type, const char *bytes, size_t length);

/* Copies the value and the text, unless that is very long. */
void memo_add(Memo *memo, const MemoEntry *entry);
void memo_clear(Memo *memo);
