/* Reads JSON piece by piece, and builds no tree: Jansson's took most of a large job's leader's time. It
 * accepts what Jansson does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

/* Once it is broken it stays at the end, where every loop stops. Release `unescaped` after use. */
typedef struct {
    const char *at;
    const char *end;
    int depth;
    const char *broken_at; /* NULL while the text is JSON */
    Buffer unescaped;
} Scanner;

/* Valid UTF-8 with no NUL in it or after it. It lasts until the next string is read. */
typedef struct {
    const char *bytes;
    size_t length;
} Span;

static inline bool span_is(Span span, const char *word) {
    return word && strlen(word) == span.length && memcmp(span.bytes, word, span.length) == 0;
}

typedef struct {
    bool is_integer; /* it has no fraction and no exponent */
    int64_t integer;
    double real;
} Numeral;

/* The next character that is no white space, or NUL at the end. */
static inline char scan_peek(Scanner *scanner) {
    for (; scanner->at < scanner->end; scanner->at++) {
        char next = *scanner->at;
        if (next > ' ' || (next != ' ' && next != '\n' && next != '\t' && next != '\r'))
            return next;
    }
    return '\0';
}

/* Each of these takes the next value if it is of that kind, and otherwise returns false. */
bool scan_word(Scanner *scanner, const char *word);
bool scan_string(Scanner *scanner, Span *string);
bool scan_number(Scanner *scanner, Numeral *number);
bool scan_open(Scanner *scanner, char bracket);

/* In an open list or object, of which `count` values have been taken: whether another follows. If not, it is
 * closed. */
bool scan_item(Scanner *scanner, size_t count);
bool scan_member(Scanner *scanner, size_t count, Span *key);

void scan_skip(Scanner *scanner);   /* one value */
void scan_finish(Scanner *scanner); /* nothing more may follow */
