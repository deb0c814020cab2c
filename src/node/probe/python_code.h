/* From a code object and a place in its bytecode to a frame of the snapshot. */
#pragma once

#include "node/probe/python.h"

/* Of a deeper stack or traceback, this many frames are kept at each end. */
#define OUTER_FRAMES 64
#define INNER_FRAMES 192

/* From 3.14 on, a frame keeps flags in its pointer to its code. */
#define POINTER_TAG_BITS UINT64_C(3)

/* `offset` counts bytes of bytecode, and is negative before the first instruction. Returns NULL where `code`
 * is not a code object, or has no such place. The frame stays the cache's. */
Frame *python_code_describe(const Python *python, uint64_t code, int64_t offset);

/* The same, read afresh, and the caller's own. */
Frame *python_code_read(const Python *python, uint64_t code, int64_t offset);

/* The line at `offset`, from the line table of CPython 3.`minor`. An instruction that has no line of its own
 * gets the one before it. */
int64_t python_line_at(int minor, const uint8_t *table, size_t length, int first_line, int64_t offset);
