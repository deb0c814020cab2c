#include "node/probe/memory.h"

#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"

#define PAGE_SLOTS 61
#define SLOTS_FOR_A_PAGE 4

struct Memory {
    MemoryFetch *fetch;
    MemoryFetchPages *fetch_pages;
    void *source;
    bool used[PAGE_SLOTS];
    uint64_t numbers[PAGE_SLOTS]; /* 0 marks an empty slot: nothing maps the first page */
    uint8_t pages[PAGE_SLOTS][MEMORY_PAGE_BYTES];
};

/* Fresh pages cost more than the reading does, and each reader's thread would get its own from malloc. */
static _Atomic(Memory *) spares[4];

Memory *memory_new(MemoryFetch *fetch, void *source) {
    Memory *memory = NULL;
    for (size_t i = 0; i < COUNT_OF(spares) && !memory; i++)
        memory = atomic_exchange(&spares[i], NULL);
    if (!memory)
        memory = xmalloc(sizeof *memory);
    memory->fetch = fetch;
    memory->fetch_pages = NULL;
    memory->source = source;
    memory_refresh(memory);
    return memory;
}

void memory_free(Memory *memory) {
    for (size_t i = 0; i < COUNT_OF(spares) && memory; i++)
        memory = atomic_exchange(&spares[i], memory);
    free(memory);
}

void memory_read_ahead(Memory *memory, MemoryFetchPages *fetch_pages) {
    memory_refresh(memory);
    memory->fetch_pages = fetch_pages;
}

void memory_refresh(Memory *memory) {
    struct iovec here[PAGE_SLOTS], there[PAGE_SLOTS];
    size_t slots[PAGE_SLOTS], count = 0;
    for (size_t slot = 0; memory->fetch_pages && slot < PAGE_SLOTS; slot++) {
        if (!memory->used[slot] || !memory->numbers[slot])
            continue;
        here[count] = (struct iovec){memory->pages[slot], MEMORY_PAGE_BYTES};
        there[count] = (struct iovec){(void *)(memory->numbers[slot] * MEMORY_PAGE_BYTES), MEMORY_PAGE_BYTES};
        slots[count++] = slot;
    }
    memset(memory->numbers, 0, sizeof memory->numbers);
    memset(memory->used, 0, sizeof memory->used);
    size_t fetched = count ? memory->fetch_pages(memory->source, here, there, count) : 0;
    for (size_t i = 0; i < MIN(fetched, count); i++)
        memory->numbers[slots[i]] = (uint64_t)there[i].iov_base / MEMORY_PAGE_BYTES;
}

/* The slot that has the page, or else the best one to put it in. */
static size_t slot_for(const Memory *memory, uint64_t number) {
    size_t best = number % PAGE_SLOTS;
    for (size_t i = 0; i < SLOTS_FOR_A_PAGE; i++) {
        size_t slot = (number + i) % PAGE_SLOTS;
        if (memory->numbers[slot] == number)
            return slot;
        if (memory->numbers[best] && !memory->numbers[slot])
            best = slot;
    }
    return best;
}

static const uint8_t *page_of(Memory *memory, uint64_t address) {
    uint64_t number = address / MEMORY_PAGE_BYTES;
    if (number == 0)
        return NULL;
    size_t slot = slot_for(memory, number);
    if (memory->numbers[slot] != number) {
        memory->numbers[slot] = 0;
        if (memory->fetch(memory->source, number * MEMORY_PAGE_BYTES, memory->pages[slot],
                          MEMORY_PAGE_BYTES) < 0)
            return NULL;
        memory->numbers[slot] = number;
    }
    memory->used[slot] = true;
    return memory->pages[slot];
}

bool memory_read(Memory *memory, uint64_t address, void *out, size_t length) {
    for (size_t done = 0; done < length;) {
        const uint8_t *page = page_of(memory, address + done);
        if (!page) {
            memset(out, 0, length);
            return false;
        }
        size_t offset = (address + done) % MEMORY_PAGE_BYTES;
        size_t part = MIN(length - done, MEMORY_PAGE_BYTES - offset);
        memcpy((uint8_t *)out + done, page + offset, part);
        done += part;
    }
    return true;
}

uint64_t memory_word(Memory *memory, uint64_t address) {
    uint64_t value;
    memory_read(memory, address, &value, sizeof value);
    return value;
}

int32_t memory_int(Memory *memory, uint64_t address) {
    int32_t value;
    memory_read(memory, address, &value, sizeof value);
    return value;
}

uint8_t memory_byte(Memory *memory, uint64_t address) {
    uint8_t value;
    memory_read(memory, address, &value, sizeof value);
    return value;
}

bool memory_string(Memory *memory, uint64_t address, size_t limit, Buffer *out) {
    for (size_t done = 0; done < limit;) {
        const char *page = (const char *)page_of(memory, address + done);
        if (!page)
            return false;
        size_t offset = (address + done) % MEMORY_PAGE_BYTES;
        size_t room = MIN(limit - done, MEMORY_PAGE_BYTES - offset);
        size_t length = strnlen(page + offset, room);
        buffer_append(out, page + offset, length);
        if (length < room)
            return true;
        done += length;
    }
    return false;
}
