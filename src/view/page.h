/* Fills in the markup of a page that needs nothing else. */
#pragma once

#include "base/buffer.h"

typedef struct {
    const char *markup;
    const char *style;
    const char *script;
    const char *data; /* JSON, for the script */
    const char *text; /* for a browser that runs none */
} Page;

void page_fill(Buffer *out, const Page *page);

/* For base/own_file.h: whether a file that begins so is empty, or a page with this title. */
bool page_may_replace(const Buffer *start, const char *title);
