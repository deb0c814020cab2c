#include "model/scanner.h"

#include <math.h>

#include "base/alloc.h"
#include "base/json.h"

#define DEEPEST 2048

static bool give_up(Scanner *scanner) {
    if (!scanner->broken_at)
        scanner->broken_at = scanner->at;
    scanner->at = scanner->end;
    return false;
}

static bool take(Scanner *scanner, char mark) {
    bool is_there = scan_peek(scanner) == mark;
    scanner->at += is_there;
    return is_there;
}

bool scan_word(Scanner *scanner, const char *word) {
    if (scan_peek(scanner) != word[0])
        return false;
    size_t length = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0)
        return give_up(scanner);
    scanner->at += length;
    return true;
}

static const char *skip_plain(const char *at, const char *end) {
    while (at < end && (unsigned char)(*at - ' ') < 0x80 - ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* One with more than ASCII in it is rare, and Jansson knows the rules. */
static bool scan_unicode(Scanner *scanner, Span *string) {
    size_t length = 1, left = (size_t)(scanner->end - scanner->at);
    while (length < left && scanner->at[length] != '"')
        length += 1 + (scanner->at[length] == '\\');
    json_auto_t *json = length < left ? json_loadb(scanner->at, length + 1, JSON_DECODE_ANY, NULL) : NULL;
    if (!json) {
        scanner->at = length < left ? scanner->at : scanner->end;
        return give_up(scanner);
    }
    scanner->unescaped.length = 0;
    buffer_append_text(&scanner->unescaped, json_string_value(json));
    *string = (Span){buffer_text(&scanner->unescaped), scanner->unescaped.length};
    scanner->at += length + 1;
    return true;
}

static bool scan_escaped(Scanner *scanner, Span *string) {
    static const char MEANINGS[UINT8_MAX + 1] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                                 ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    Buffer *out = &scanner->unescaped;
    out->length = 0;
    for (const char *from = scanner->at + 1;;) {
        const char *stop = skip_plain(from, scanner->end);
        buffer_append(out, from, (size_t)(stop - from));
        if (stop < scanner->end && *stop == '"') {
            *string = (Span){buffer_text(out), out->length};
            scanner->at = stop + 1;
            return true;
        }
        if (scanner->end - stop < 2 || *stop != '\\' || !MEANINGS[(unsigned char)stop[1]])
            return scan_unicode(scanner, string);
        buffer_append(out, &MEANINGS[(unsigned char)stop[1]], 1);
        from = stop + 2;
    }
}

bool scan_string(Scanner *scanner, Span *string) {
    if (scan_peek(scanner) != '"')
        return false;
    const char *first = scanner->at + 1, *stop = skip_plain(first, scanner->end);
    if (stop == scanner->end || *stop != '"')
        return scan_escaped(scanner, string);
    *string = (Span){first, (size_t)(stop - first)};
    scanner->at = stop + 1;
    return true;
}

static bool is_digit(char mark) {
    return mark >= '0' && mark <= '9';
}

static bool is_next(const Scanner *scanner, char one, char other) {
    return scanner->at < scanner->end && (*scanner->at == one || *scanner->at == other);
}

/* A number that is too large wraps around. */
static bool take_digits(Scanner *scanner, uint64_t *number) {
    const char *first = scanner->at, *at = first;
    uint64_t sum = 0;
    for (; at < scanner->end && is_digit(*at); at++)
        sum = sum * 10 + (uint64_t)(*at - '0');
    scanner->at = at;
    *number = sum;
    return at > first || give_up(scanner);
}

/* The scanner stands after the whole part of the number that begins at `first`. */
static bool finish_real(Scanner *scanner, const char *first, Numeral *number) {
    if (*scanner->at == '.') {
        scanner->at++;
        take_digits(scanner, &(uint64_t){0});
    }
    if (is_next(scanner, 'e', 'E')) {
        scanner->at++;
        scanner->at += is_next(scanner, '+', '-');
        take_digits(scanner, &(uint64_t){0});
    }
    if (scanner->broken_at)
        return false;
    AUTO_FREE char *text = xstrndup(first, (size_t)(scanner->at - first));
    *number = (Numeral){.real = strtod(text, NULL)};
    if (isfinite(number->real))
        return true;
    scanner->at = first;
    return give_up(scanner);
}

bool scan_number(Scanner *scanner, Numeral *number) {
    char mark = scan_peek(scanner);
    if (mark != '-' && !is_digit(mark))
        return false;
    const char *first = scanner->at;
    const char *digits = scanner->at += mark == '-';
    uint64_t size = 0;
    if (is_next(scanner, '0', '0'))
        scanner->at++;
    else if (!take_digits(scanner, &size))
        return false;
    if (is_next(scanner, '.', '.') || is_next(scanner, 'e', 'E'))
        return finish_real(scanner, first, number);

    if (scanner->at - digits > (int)strlen("9223372036854775807") ||
        size > (uint64_t)INT64_MAX + (mark == '-')) {
        scanner->at = first;
        return give_up(scanner);
    }
    int64_t integer = (int64_t)(mark == '-' ? 0 - size : size);
    *number = (Numeral){true, integer, (double)integer};
    return true;
}

bool scan_open(Scanner *scanner, char bracket) {
    if (scan_peek(scanner) != bracket)
        return false;
    if (++scanner->depth > DEEPEST)
        return give_up(scanner);
    scanner->at++;
    return true;
}

static bool goes_on(Scanner *scanner, size_t count, char closing) {
    if (take(scanner, closing)) {
        scanner->depth--;
        return false;
    }
    return !scanner->broken_at && (count == 0 || take(scanner, ',') || give_up(scanner));
}

bool scan_item(Scanner *scanner, size_t count) {
    return goes_on(scanner, count, ']');
}

bool scan_member(Scanner *scanner, size_t count, Span *key) {
    return goes_on(scanner, count, '}') &&
           ((scan_string(scanner, key) && take(scanner, ':')) || give_up(scanner));
}

void scan_skip(Scanner *scanner) {
    Span span;
    if (scan_open(scanner, '[')) {
        for (size_t i = 0; scan_item(scanner, i); i++)
            scan_skip(scanner);
    } else if (scan_open(scanner, '{')) {
        for (size_t i = 0; scan_member(scanner, i, &span); i++)
            scan_skip(scanner);
    } else if (!scan_string(scanner, &span) && !scan_number(scanner, &(Numeral){0}) &&
               !scan_word(scanner, "true") && !scan_word(scanner, "false") && !scan_word(scanner, "null")) {
        give_up(scanner);
    }
}

void scan_finish(Scanner *scanner) {
    scan_peek(scanner);
    if (scanner->at < scanner->end)
        give_up(scanner);
}
