#include "node/probe/python_code.h"

#include "node/probe/python_object.h"

#define MAX_LINE_TABLE ((size_t)4 << 20)
#define NO_LINE_310 (-128)

/* The forms of an entry in a location table; CPython's InternalDocs/code_objects.md describes them. */
enum {
    FORM_ONE_LINE = 10,
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
    ENTRY_START = 0x80
};

/* Pairs of steps in bytes and lines, each of which leads to the next line's start. */
static int64_t line_in_39(const uint8_t *table, size_t length, int64_t line, int64_t offset) {
    int64_t start = 0;
    for (size_t i = 0; i + 1 < length && (start += table[i]) <= offset; i += 2)
        line += (int8_t)table[i + 1];
    return line;
}

/* Pairs of a range's length and the step to its line. */
static int64_t line_in_310(const uint8_t *table, size_t length, int64_t line, int64_t offset) {
    int64_t start = 0;
    for (size_t i = 0; i + 1 < length && start <= offset; start += table[i], i += 2)
        if ((int8_t)table[i + 1] != NO_LINE_310)
            line += (int8_t)table[i + 1];
    return line;
}

/* Six bits to a byte, low ones first, with the sign in the lowest. */
static int64_t signed_varint(const uint8_t *bytes, size_t length) {
    int64_t value = 0;
    for (size_t i = 0; i < MIN(length, 6); i++) {
        value |= (int64_t)(bytes[i] & 63) << (6 * i);
        if (!(bytes[i] & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static int64_t line_in_311(const uint8_t *table, size_t length, int64_t line, int64_t offset) {
    int64_t start = 0;
    for (size_t i = 0; i < length && start <= offset; i++) {
        if (!(table[i] & ENTRY_START))
            continue;
        int form = table[i] >> 3 & 15;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += signed_varint(table + i + 1, length - i - 1);
        else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_ONE_LINE;
        start += (int64_t)((table[i] & 7) + 1) * 2;
    }
    return line;
}

int64_t python_line_at(int minor, const uint8_t *table, size_t length, int first_line, int64_t offset) {
    if (minor == 9)
        return line_in_39(table, length, first_line, offset);
    if (minor == 10)
        return line_in_310(table, length, first_line, offset);
    return line_in_311(table, length, first_line, offset);
}

Frame *python_code_read(const Python *python, uint64_t code, int64_t offset) {
    AUTO_BUFFER Buffer file = {0};
    AUTO_BUFFER Buffer function = {0};
    AUTO_BUFFER Buffer table = {0};
    if (!python_type_is(python, code, "code") ||
        !python_string(python, PYTHON_FIELD(python, code, code_file), &file) ||
        !python_string(python, PYTHON_FIELD(python, code, code_name), &function) ||
        !python_bytes(python, PYTHON_FIELD(python, code, code_lines), MAX_LINE_TABLE, &table))
        return NULL;
    if (offset < -2 || (python->minor >= 11 && offset >= 0 &&
                        (uint64_t)offset / 2 >= PYTHON_FIELD(python, code, object_size)))
        return NULL;

    Frame *frame = MODEL_NEW(Frame);
    frame->file = text_new(buffer_text(&file));
    int first_line = memory_int(python->memory, code + python->layout.code_first_line);
    if (table.length < MAX_LINE_TABLE)
        SET_KNOWN(frame->line,
                  python_line_at(python->minor, (uint8_t *)table.data, table.length, first_line, offset));
    frame->function = text_new(buffer_text(&function));
    return frame;
}

Frame *python_code_describe(const Python *python, uint64_t code, int64_t offset) {
    uint64_t place[] = {code, (uint64_t)offset};
    Frame **frame = map_entry(python->frames, KEY_OF(place));
    if (!*frame)
        *frame = python_code_read(python, code, offset);
    return *frame;
}
