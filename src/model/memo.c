#include "model/memo.h"

#include <string.h>

#define LONGEST_TEXT (128 << 10)

bool memo_covers(const Memo *memo, const Type *list) {
    for (size_t i = 0; memo && memo->lists[i]; i++)
        if (memo->lists[i] == list)
            return true;
    return false;
}

/* In place of the entry at `gap`, as the others move back. */
static void put_first(Memo *memo, size_t gap, MemoEntry entry) {
    memmove(memo->entries + 1, memo->entries, gap * sizeof entry);
    memo->entries[0] = entry;
}

const MemoEntry *memo_find(Memo *memo, const Type *type, const char *bytes, size_t length) {
    for (size_t i = 0; i < memo->count; i++) {
        const MemoEntry *entry = &memo->entries[i];
        if (entry->type != type || entry->length > length ||
            entry->text[entry->length - 1] != bytes[entry->length - 1] ||
            memcmp(entry->text, bytes, entry->length) != 0)
            continue;
        put_first(memo, i, *entry);
        return memo->entries;
    }
    return NULL;
}

static void forget_last(Memo *memo) {
    MemoEntry *entry = &memo->entries[--memo->count];
    value_release(entry->type, entry->value);
    free(entry->value);
    free(entry->text);
}

void memo_add(Memo *memo, const MemoEntry *entry) {
    if (entry->length > LONGEST_TEXT)
        return;
    if (memo->count == MEMO_ENTRIES)
        forget_last(memo);
    MemoEntry own = *entry;
    own.text = xstrndup(entry->text, entry->length);
    own.value = xmalloc(entry->type->size);
    value_copy(entry->type, own.value, entry->value);
    put_first(memo, memo->count++, own);
}

void memo_clear(Memo *memo) {
    while (memo->count > 0)
        forget_last(memo);
}
