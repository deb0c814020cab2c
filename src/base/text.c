#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool text_equal(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_contains(const char *text, const char *part) {
    return text && strstr(text, part);
}

bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

const char *path_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int text_parse_integer(const char *text, int64_t min, int64_t max, int64_t *value) {
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " \t\r\n")])
        return -EINVAL;
    if (errno || number < min || number > max)
        return -ERANGE;
    *value = number;
    return 0;
}

/* Returns the size of the character at `bytes`, or 0 where it is not valid UTF-8. */
static size_t decode_utf8(const char *bytes, size_t length, uint32_t *code) {
    static const uint32_t SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = (unsigned char)bytes[0];
    *code = first;
    if (first < 0x80)
        return 1;
    size_t size = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
    if (first < 0xC0 || first >= 0xF8 || size > length)
        return 0;
    *code = first & (0xFFU >> (size + 1));
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3F);
    }
    bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < SMALLEST[size] || *code > 0x10FFFF || surrogate ? 0 : size;
}

void text_append_utf8(Buffer *out, const char *bytes, size_t length) {
    size_t copied = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t size = decode_utf8(bytes + at, length - at, &code);
        if (size > 0 && code != 0) {
            at += size;
            continue;
        }
        buffer_append(out, bytes + copied, at - copied);
        buffer_append_text(out, "\xEF\xBF\xBD");
        copied = ++at;
    }
    buffer_append(out, bytes + copied, length - copied);
}

static bool steers_terminal(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_append_printable(Buffer *out, const char *text) {
    for (size_t left = strlen(text); left > 0;) {
        uint32_t code;
        size_t size = decode_utf8(text, left, &code);
        if (size == 0)
            buffer_printf(out, "\\x%02x", (unsigned char)*text);
        else if (code == '\t')
            buffer_append_text(out, " ");
        else if (code == '\n')
            buffer_append_text(out, "\\n");
        else if (steers_terminal(code))
            buffer_printf(out, code < 0x100 ? "\\x%02x" : "\\u%04x", code);
        else
            buffer_append(out, text, size);
        size = MAX(size, 1);
        text += size;
        left -= size;
    }
}

void text_append_ranges(Buffer *out, const int *numbers, size_t count) {
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count && numbers[last + 1] - 1 == numbers[last];)
            last++;
        buffer_printf(out, "%s%d", first ? "," : "", numbers[first]);
        if (last > first)
            buffer_printf(out, "-%d", numbers[last]);
    }
}

const char *text_plural(size_t count) {
    return count == 1 ? "" : "s";
}

SizeText size_text(int64_t bytes) {
    SizeText size;
    bool is_large = bytes >= 1000000000;
    (void)snprintf(size.text, sizeof size.text, "%.1f %s", (double)bytes / (is_large ? 1e9 : 1e6),
                   is_large ? "GB" : "MB");
    return size;
}
