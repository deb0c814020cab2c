#include "node/output/screen.h"

#include <string.h>

#include "base/alloc.h"

#define ESC '\033'
#define CANCEL '\030'
#define FURTHEST_MOVE 500

static bool is_continuation(char byte) {
    return (byte & 0xC0) == 0x80;
}

static size_t characters_in(const char *bytes, size_t length) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += !is_continuation(bytes[i]);
    return count;
}

static size_t line_start(const Screen *screen, size_t at) {
    const char *newline = at ? memrchr(screen->text.data, '\n', at) : NULL;
    return newline ? (size_t)(newline - screen->text.data) + 1 : 0;
}

static size_t line_end(const Screen *screen, size_t at) {
    const char *text = buffer_text(&screen->text);
    return (size_t)(strchrnul(text + at, '\n') - text);
}

/* Passes over characters as far as the line goes, and leaves in `*count` those that it lacks. */
static size_t skip(const Screen *screen, size_t at, size_t *count) {
    const char *text = buffer_text(&screen->text);
    for (; *count > 0 && text[at] && text[at] != '\n'; --*count)
        while (is_continuation(text[++at])) {
        }
    return at;
}

static size_t column(const Screen *screen) {
    size_t start = line_start(screen, screen->cursor);
    return characters_in(buffer_text(&screen->text) + start, screen->cursor - start) + screen->beyond;
}

static void go_to(Screen *screen, size_t in_line, size_t wanted_column) {
    screen->cursor = skip(screen, line_start(screen, in_line), &wanted_column);
    screen->beyond = MIN(wanted_column, FURTHEST_MOVE);
}

/* Makes the bytes from `from` to `to` into room for `length` others, and returns that. */
static char *replace(Screen *screen, size_t from, size_t to, size_t length) {
    Buffer *text = &screen->text;
    size_t rest = text->length - to;
    buffer_reserve(text, length);
    memmove(text->data + from + length, text->data + to, rest);
    text->length = from;
    buffer_commit(text, length + rest);
    return text->data + from;
}

static void forget_oldest(Screen *screen) {
    if (screen->text.length < 2 * SCREEN_SIZE)
        return;
    size_t excess = screen->text.length - SCREEN_SIZE - 1;
    buffer_consume(&screen->text, excess);
    screen->cursor -= MIN(screen->cursor, excess);
}

/* `bytes` has a newline only if the cursor is at the very end. */
static void draw(Screen *screen, const char *bytes, size_t length) {
    size_t covered = screen->cursor < screen->text.length ? characters_in(bytes, length) : 0;
    size_t gap = *bytes == '\n' ? 0 : screen->beyond;
    char *room = replace(screen, screen->cursor, skip(screen, screen->cursor, &covered), gap + length);
    memset(room, ' ', gap);
    memcpy(room + gap, bytes, length);
    screen->cursor += gap + length;
    screen->beyond = 0;
}

static void go_up(Screen *screen, size_t lines, size_t wanted_column) {
    size_t at = line_start(screen, screen->cursor);
    for (; lines > 0 && at > 0; lines--)
        at = line_start(screen, at - 1);
    go_to(screen, at, wanted_column);
}

static void go_down(Screen *screen, size_t lines, size_t wanted_column) {
    size_t at = screen->cursor;
    for (; lines > 0; lines--) {
        at = line_end(screen, at);
        if (at++ == screen->text.length)
            buffer_append(&screen->text, "\n", 1);
    }
    go_to(screen, at, wanted_column);
}

static void erase_in_line(Screen *screen, size_t part) {
    size_t start = line_start(screen, screen->cursor), here = column(screen), one = 1;
    if (part == 1) {
        size_t end = skip(screen, screen->cursor, &one);
        size_t blanks = characters_in(buffer_text(&screen->text) + start, end - start);
        memset(replace(screen, start, end, blanks), ' ', blanks);
    } else {
        replace(screen, part == 0 ? screen->cursor : start, line_end(screen, screen->cursor), 0);
    }
    go_to(screen, start, here);
}

void screen_start_line(Screen *screen) {
    Buffer *text = &screen->text;
    if (text->length && text->data[text->length - 1] != '\n')
        buffer_append(text, "\n", 1);
    *screen = (Screen){.text = *text, .cursor = text->length};
}

static void obey(Screen *screen, char command) {
    size_t steps = MAX(screen->count, 1);
    switch (command) {
    case 'A':
    case 'F':
        go_up(screen, steps, command == 'A' ? column(screen) : 0);
        break;
    case 'B':
    case 'E':
        go_down(screen, steps, command == 'B' ? column(screen) : 0);
        break;
    case 'C':
        go_to(screen, screen->cursor, column(screen) + steps);
        break;
    case 'D':
        go_to(screen, screen->cursor, MAX(column(screen), steps) - steps);
        break;
    case 'G':
        go_to(screen, screen->cursor, steps - 1);
        break;
    case 'K':
        erase_in_line(screen, screen->count);
        break;
    case 'J':
        if (screen->count == 0)
            replace(screen, screen->cursor, screen->text.length, 0);
        break;
    /* Nothing says which line is the terminal's first, so a new picture goes below the old one. */
    case 'H':
    case 'f':
        screen_start_line(screen);
        break;
    default:
        break;
    }
}

static void take_control_character(Screen *screen, char byte) {
    if (byte == ESC)
        screen->state = SCREEN_ESCAPE;
    else if (byte == '\a' || byte == CANCEL || byte == '\n') /* so a stray escape costs a line at most */
        screen->state = SCREEN_TEXT;
    if (byte == '\n')
        go_down(screen, 1, 0);
    else if (byte == '\r')
        go_to(screen, screen->cursor, 0);
    else if (byte == '\b')
        go_to(screen, screen->cursor, MAX(column(screen), 1) - 1);
}

static void take_in_escape(Screen *screen, char byte) {
    if (screen->state == SCREEN_ESCAPE) {
        screen->count = 0;
        screen->is_counted = false;
        screen->state = byte == '['              ? SCREEN_CONTROL
                        : strchr("]PX^_", byte)  ? SCREEN_STRING
                        : byte > 0 && byte < '0' ? SCREEN_ESCAPE
                                                 : SCREEN_TEXT;
    } else if (screen->state == SCREEN_STRING) {
        return;
    } else if (byte >= '0' && byte <= '9' && !screen->is_counted) {
        screen->count = MIN(10 * screen->count + (size_t)(byte - '0'), FURTHEST_MOVE);
    } else if (byte >= ' ' && byte < '@') {
        screen->is_counted = true;
    } else {
        screen->state = SCREEN_TEXT;
        obey(screen, byte);
    }
}

static bool is_plain(char byte, bool at_end) {
    return (unsigned char)byte >= ' ' || byte == '\t' || (byte == '\n' && at_end);
}

/* Most output moves no cursor, and then all but its end would only scroll past. */
static bool fills_screen(const char *bytes, size_t length) {
    const char *end = bytes + length - SCREEN_SIZE - 1;
    return length > 2 * SCREEN_SIZE && !memchr(end, ESC, SCREEN_SIZE + 1) &&
           !memchr(end, '\r', SCREEN_SIZE + 1);
}

void screen_write(Screen *screen, const char *bytes, size_t length) {
    const char *at = bytes, *end = bytes + length;
    if (fills_screen(bytes, length)) {
        screen->text.length = 0;
        buffer_append(&screen->text, "", 0);
        screen_start_line(screen);
        at = end - SCREEN_SIZE - 1;
    }
    while (at < end) {
        bool at_end = screen->cursor == screen->text.length;
        const char *stop = at, *limit = at + MIN((size_t)(end - at), SCREEN_SIZE);
        while (screen->state == SCREEN_TEXT && stop < limit && is_plain(*stop, at_end))
            stop++;
        if (stop > at)
            draw(screen, at, (size_t)(stop - at));
        else if ((unsigned char)*stop++ < ' ')
            take_control_character(screen, *at);
        else
            take_in_escape(screen, *at);
        at = stop;
        forget_oldest(screen);
    }
}

void screen_append_lines(const Screen *screen, Buffer *out) {
    const char *at = buffer_text(&screen->text), *end = at + screen->text.length;
    if (screen->text.length > SCREEN_SIZE) {
        at = end - SCREEN_SIZE;
        const char *newline = memchr(at - 1, '\n', SCREEN_SIZE / 2);
        at = newline ? newline + 1 : at;
    }
    while (at[strspn(at, " \n")]) {
        size_t length = strcspn(at, "\n"), kept = length;
        while (kept > 0 && at[kept - 1] == ' ')
            kept--;
        buffer_append(out, at, kept);
        buffer_append_text(out, at[length] ? "\n" : "");
        at += length + (at[length] != '\0');
    }
}
