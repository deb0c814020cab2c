/* A rank's last lines, as a terminal would leave them: a progress bar counts once. Start from {0}. */
#pragma once

#include "node/output/complaints.h"
#include "node/output/screen.h"

typedef struct {
    Screen screen;
    Complaints complaints;
    uint64_t total;      /* of all the bytes that it was given */
    const void *speaker; /* the stream that wrote last */
} Tail;

void tail_add(Tail *tail, const void *speaker, const char *bytes, size_t length);
char *tail_lines(const Tail *tail); /* to free */
void tail_release(Tail *tail);
