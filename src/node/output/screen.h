/* The end of a text, as a terminal would leave it: what was drawn over or erased is gone, and so are colours.
 * Lines never wrap, and each character takes one column. Start from {0}. */
#pragma once

#include "base/buffer.h"

/* It holds at least this much, and never much more than twice that. */
#define SCREEN_SIZE ((size_t)4096)

typedef enum {
    SCREEN_TEXT,
    SCREEN_ESCAPE,  /* after ESC */
    SCREEN_CONTROL, /* after ESC [ */
    SCREEN_STRING,  /* in a title or a link's address */
} ScreenState;

typedef struct {
    Buffer text;
    size_t cursor; /* in `text` */
    size_t beyond; /* the columns by which it is past the end of its line */
    ScreenState state;
    size_t count;    /* a control sequence's first parameter */
    bool is_counted; /* that has ended */
} Screen;

void screen_write(Screen *screen, const char *bytes, size_t length);

/* Moves to an empty line below all the others. */
void screen_start_line(Screen *screen);

/* Appends the whole lines that fit in SCREEN_SIZE, without the blanks that clearing leaves. */
void screen_append_lines(const Screen *screen, Buffer *out);
