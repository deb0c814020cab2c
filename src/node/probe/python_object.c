#include "node/probe/python_object.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "page/hash.h"

#define MAX_TYPE_NAME 256
#define MAX_BASES 64
#define MAX_DIGESTED_WORDS 4096
#define FNV_PRIME UINT64_C(1099511628211)
#define MAX_DICT_ENTRIES 65536
#define DIGIT_BITS 30

/* From 3.11 on, an instance keeps its dictionary or bare values in the words before it. */
enum {
    INLINE_VALUES_FLAG = 1 << 2,
    MANAGED_DICT_FLAG = 1 << 4,
    DICT_BEFORE = 24,
    FREE_THREADED_DICT_BEFORE = 8,
    VALUES_BEFORE = 32
};

/* A string's state has these bits after those that say whether it is interned. */
enum {
    INTERNED_BITS = 2,
    FREE_THREADED_INTERNED_BITS = 8,
    KIND_MASK = 7,
    COMPACT_BIT = 1 << 3,
    ASCII_BIT = 1 << 4
};

/* The entries of a dictionary's table: each is a key, and then a value unless the keys are shared. */
typedef struct {
    uint64_t first;
    uint64_t stride;
    size_t count;
} Entries;

static uint64_t type_of(const Python *python, uint64_t object) {
    return PYTHON_FIELD(python, object, object_type);
}

bool python_type_has(const Python *python, uint64_t object, uint64_t flag) {
    return (PYTHON_FIELD(python, type_of(python, object), type_flags) & flag) != 0;
}

static bool is_named(const Python *python, uint64_t type, const char *name) {
    char found[MAX_TYPE_NAME];
    size_t size = strlen(name) + 1;
    return memory_read(python->memory, PYTHON_FIELD(python, type, type_name), found, size) &&
           memcmp(found, name, size) == 0;
}

bool python_type_is(const Python *python, uint64_t object, const char *name) {
    return is_named(python, type_of(python, object), name);
}

bool python_type_inherits(const Python *python, uint64_t object, const char *name) {
    uint64_t type = type_of(python, object);
    for (int i = 0; type && i < MAX_BASES; i++, type = PYTHON_FIELD(python, type, type_base))
        if (is_named(python, type, name))
            return true;
    return false;
}

void python_type_name(const Python *python, uint64_t object, Buffer *out) {
    uint64_t type = type_of(python, object);
    AUTO_BUFFER Buffer name = {0};
    if (!python_type_has(python, object, PYTHON_HEAP_TYPE) ||
        !python_string(python, PYTHON_FIELD(python, type, type_qualified_name), &name)) {
        memory_string(python->memory, PYTHON_FIELD(python, type, type_name), MAX_TYPE_NAME, out);
        return;
    }
    AUTO_BUFFER Buffer module = {0};
    uint64_t dict = PYTHON_FIELD(python, type, type_dict);
    if (python_string(python, python_dict_find(python, dict, "__module__"), &module) &&
        !text_equal(buffer_text(&module), "builtins") && !text_equal(buffer_text(&module), "__main__"))
        buffer_printf(out, "%s.", buffer_text(&module));
    buffer_append_text(out, buffer_text(&name));
}

static void append_code_point(Buffer *out, uint32_t point) {
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        buffer_append(out, &(uint8_t){(uint8_t)point}, 1);
        return;
    }
    if (point > 0x10ffff)
        point = 0xfffd;
    size_t length = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    uint8_t bytes[4];
    for (size_t i = length - 1; i > 0; i--, point >>= 6)
        bytes[i] = 0x80 | (point & 0x3f);
    bytes[0] = (uint8_t)(0xf00 >> length | point);
    buffer_append(out, bytes, length);
}

static bool append_wide(const Python *python, uint64_t data, size_t count, size_t width, Buffer *out) {
    uint8_t units[PYTHON_MAX_STRING * 4];
    if ((width != 1 && width != 2 && width != 4) || !memory_read(python->memory, data, units, count * width))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint32_t point = 0;
        memcpy(&point, units + i * width, width);
        append_code_point(out, point);
    }
    return true;
}

static bool append_raw(const Python *python, uint64_t data, size_t length, Buffer *out) {
    bool read = memory_read(python->memory, data, buffer_reserve(out, length), length);
    buffer_commit(out, read ? length : 0);
    return read;
}

bool python_string(const Python *python, uint64_t object, Buffer *out) {
    if (!python_type_has(python, object, PYTHON_STRING))
        return false;
    const PythonLayout *layout = &python->layout;
    uint64_t length = PYTHON_FIELD(python, object, string_length);
    size_t kept = MIN(length, PYTHON_MAX_STRING);
    uint32_t state = (uint32_t)memory_int(python->memory, object + layout->string_state) >>
                     (python->free_threaded ? FREE_THREADED_INTERNED_BITS : INTERNED_BITS);
    uint64_t data =
        state & COMPACT_BIT ? object + layout->string_data : PYTHON_FIELD(python, object, string_data);
    bool read = state & COMPACT_BIT && state & ASCII_BIT
                    ? append_raw(python, object + layout->string_ascii_data, kept, out)
                    : append_wide(python, data, kept, state & KIND_MASK, out);
    if (read && kept < length)
        buffer_append_text(out, "...");
    return read;
}

bool python_bytes(const Python *python, uint64_t object, size_t limit, Buffer *out) {
    uint64_t length = PYTHON_FIELD(python, object, object_size);
    return python_type_has(python, object, PYTHON_BYTES) &&
           append_raw(python, object + python->layout.bytes_data, MIN(length, limit), out);
}

bool python_int(const Python *python, uint64_t object, int64_t *value) {
    if (!python_type_has(python, object, PYTHON_INT))
        return false;
    /* Up to 3.11 this word is a signed count of digits. Since, it has the count above three bits of sign. */
    uint64_t size = PYTHON_FIELD(python, object, object_size);
    bool negative = python->minor >= 12 ? (size & 3) == 2 : (int64_t)size < 0;
    uint64_t digits = python->minor >= 12 ? size >> 3 : negative ? -size : size;
    if (digits > 3)
        return false;
    uint64_t magnitude = 0;
    while (digits-- > 0) {
        if (magnitude >> (63 - DIGIT_BITS))
            return false;
        uint32_t digit =
            (uint32_t)memory_int(python->memory, object + python->layout.int_digits + 4 * digits);
        magnitude = magnitude << DIGIT_BITS | digit;
    }
    *value = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

static bool string_equals(const Python *python, uint64_t object, const char *wanted) {
    AUTO_BUFFER Buffer text = {0};
    return PYTHON_FIELD(python, object, string_length) == strlen(wanted) &&
           python_string(python, object, &text) && text_equal(buffer_text(&text), wanted);
}

static uint64_t index_bytes(const Python *python, uint64_t keys) {
    if (python->minor >= 11)
        return UINT64_C(1) << (memory_byte(python->memory, keys + python->layout.keys_size) & 63);
    uint64_t slots = PYTHON_FIELD(python, keys, keys_size);
    return slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4);
}

static Entries entries_of(const Python *python, uint64_t keys) {
    const PythonLayout *layout = &python->layout;
    /* An entry starts with a hash, unless the table is marked as holding only strings. */
    bool hashes = python->minor < 11 || memory_byte(python->memory, keys + layout->keys_kind) == 0;
    uint64_t count = PYTHON_FIELD(python, keys, keys_count);
    return (Entries){.first = keys + layout->keys_indices + index_bytes(python, keys) + (hashes ? 8 : 0),
                     .stride = hashes ? 24 : 16,
                     .count = MIN(count, MAX_DICT_ENTRIES)};
}

/* Where such a key was last found. A job's processes are alike, and each key that is tried costs a page. */
static _Atomic uint64_t *last_place_of(const char *key) {
    static _Atomic uint64_t places[64];
    return &places[pulse_hash(key) % COUNT_OF(places)];
}

/* Searches in order, since hashing would need the process's secret. `values` is 0 unless keys are shared. */
static uint64_t find_value(const Python *python, uint64_t keys, uint64_t values, const char *key) {
    Entries entries = entries_of(python, keys);
    _Atomic uint64_t *last_place = last_place_of(key);
    for (uint64_t turn = 0; turn <= entries.count; turn++) {
        uint64_t i = turn ? turn - 1 : *last_place;
        uint64_t entry = entries.first + i * entries.stride;
        if (i >= entries.count || !string_equals(python, memory_word(python->memory, entry), key))
            continue;
        *last_place = i;
        return memory_word(python->memory, values ? values + python->layout.values_items + 8 * i : entry + 8);
    }
    return 0;
}

uint64_t python_dict_find(const Python *python, uint64_t dict, const char *key) {
    if (!python_type_has(python, dict, PYTHON_DICT))
        return 0;
    return find_value(python, PYTHON_FIELD(python, dict, dict_keys), PYTHON_FIELD(python, dict, dict_values),
                      key);
}

uint64_t python_digest_words(const Python *python, uint64_t digest, uint64_t first, uint64_t stride,
                             uint64_t count) {
    for (uint64_t i = 0; i < MIN(count, MAX_DIGESTED_WORDS); i++)
        digest = (digest ^ memory_word(python->memory, first + i * stride)) * FNV_PRIME;
    return digest;
}

uint64_t python_digest_dict(const Python *python, uint64_t digest, uint64_t dict) {
    if (!python_type_has(python, dict, PYTHON_DICT))
        return digest;
    Entries entries = entries_of(python, PYTHON_FIELD(python, dict, dict_keys));
    return python_digest_words(python, digest, entries.first + 8, entries.stride, entries.count);
}

PythonIntEntry *python_dict_int_entries(const Python *python, uint64_t dict, size_t *count) {
    Entries entries = {0};
    if (python_type_has(python, dict, PYTHON_DICT))
        entries = entries_of(python, PYTHON_FIELD(python, dict, dict_keys));
    PythonIntEntry *found = xcalloc(entries.count + 1, sizeof *found);
    *count = 0;
    for (uint64_t i = 0, entry = entries.first; i < entries.count; i++, entry += entries.stride)
        if (python_int(python, memory_word(python->memory, entry), &found[*count].key))
            found[(*count)++].value = memory_word(python->memory, entry + 8);
    return found;
}

uint64_t python_attribute(const Python *python, uint64_t object, const char *name) {
    uint64_t type = type_of(python, object);
    if (python->minor < 11 || !python_type_has(python, object, MANAGED_DICT_FLAG)) {
        int64_t offset = (int64_t)PYTHON_FIELD(python, type, type_dict_offset);
        return offset > 0 ? python_dict_find(python, memory_word(python->memory, object + offset), name) : 0;
    }
    uint64_t dict = memory_word(python->memory,
                                object - (python->free_threaded ? FREE_THREADED_DICT_BEFORE : DICT_BEFORE));
    uint64_t values = 0;
    if (python->minor == 11 && !dict)
        values = memory_word(python->memory, object - VALUES_BEFORE);
    else if (python->minor == 12 && dict & 1)
        values = dict + 1;
    else if (python->minor >= 13 && !dict && python_type_has(python, object, INLINE_VALUES_FLAG))
        values = object + PYTHON_FIELD(python, type, type_basic_size);
    if (!values)
        return python_dict_find(python, dict, name);
    return find_value(python, PYTHON_FIELD(python, type, type_shared_keys), values, name);
}
