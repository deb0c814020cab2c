/* Another process's memory. Every read of it goes through here, so a test can stand in for the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#include "base/buffer.h"

/* Copies exactly `length` bytes, or returns a negative errno. */
typedef int MemoryFetch(void *source, uint64_t address, void *out, size_t length);

#define MEMORY_PAGE_BYTES 4096

/* Copies whole pages, in order, and returns how many before the first that could not be read. */
typedef size_t MemoryFetchPages(void *source, const struct iovec *here, const struct iovec *there,
                                size_t count);

typedef struct Memory Memory;

Memory *memory_new(MemoryFetch *fetch, void *source);
void memory_free(Memory *memory);

/* Reads are served from copies of whole pages, until this drops them. */
void memory_refresh(Memory *memory);

/* From now on, a refresh copies again in one call the pages that were read since the one before. */
void memory_read_ahead(Memory *memory, MemoryFetchPages *fetch_pages);

/* On failure `out` is zeroed. */
bool memory_read(Memory *memory, uint64_t address, void *out, size_t length);

/* These give 0 where the address cannot be read. */
uint64_t memory_word(Memory *memory, uint64_t address);
int32_t memory_int(Memory *memory, uint64_t address);
uint8_t memory_byte(Memory *memory, uint64_t address);

/* Appends a C string. Fails if it does not end within `limit` bytes. */
bool memory_string(Memory *memory, uint64_t address, size_t limit, Buffer *out);
