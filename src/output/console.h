/* heeler's standard output or standard error, which several streams and heeler's own words share. */
#pragma once

#include "base/buffer.h"
#include "output/writer.h"

/* One stream's place on a console. */
typedef struct {
    char *prefix;      /* NULL to pass the bytes as they are */
    bool needs_prefix; /* the cursor is at the left edge */
    bool has_text;     /* something stands on the stream's current line */
    bool interrupted;  /* its current line was ended for it */
} Voice;

typedef struct {
    const char *name;
    int fd;
    bool is_terminal;
    size_t write_size;
    Writer *writer;
    Voice *open_line; /* whose line lacks its newline */
    Voice departed;   /* stands in for the owner of an open line once that has gone */
    Buffer formatted;
    uint64_t dropped;
    bool failure_told;
} Console;

int console_new(Loop *loop, int fd, const char *name, WriterChanged *changed, void *context,
                Console **result);

/* Returns false if a write is stuck. */
bool console_free(Console *console);

void console_write(Console *console, Voice *voice, const char *bytes, size_t length);

/* Writes heeler's own words, from the start of a line, however much else is waiting. */
void console_say(Console *console, const char *bytes, size_t length);

/* Call before the voice is freed. */
void console_forget(Console *console, const Voice *voice);

/* Whether writers should wait. Those of a console that nobody reads need not: their output is dropped. */
bool console_is_busy(Console *console);

/* Says, once, that writing has failed. */
void console_tell_failure(Console *console);

/* Says how much was dropped since the last time, with `unsent` more. */
void console_tell_dropped(Console *console, size_t unsent);
