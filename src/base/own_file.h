/* Writes heeler's documents at paths that users name, where something of theirs may be. These block. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* Whether heeler may replace a file that begins with `start`, which is all of it if `is_whole`. */
typedef bool OwnFileTest(const Buffer *start, bool is_whole);

/* STDOUT_FILENO or STDERR_FILENO if the path is another name for one of those, and otherwise -1. */
int own_file_console(const char *path);

/* A pipe, a terminal or an open descriptor, such as /dev/stdout. It is added to, and never replaced. */
bool own_file_is_stream(const char *path);

/* Whether the path is free to write. Returns -EEXIST where it holds something else. */
int own_file_check(const char *path, OwnFileTest *is_own);

/* Makes a file for the user alone, where a reader finds the old text or the new and never a part. Links are
 * followed, and stay. Returns -EEXIST as above. */
int own_file_write(const char *path, OwnFileTest *is_own, const Buffer *text);

/* The same, for a text that is made as it is written. The writer returns 0 or a negative errno. */
typedef int OwnFileWriter(int fd, const void *content);
int own_file_write_by(const char *path, OwnFileTest *is_own, OwnFileWriter *writer, const void *content);

void own_file_remove(const char *path, OwnFileTest *is_own);

/* The words for what these return. */
const char *own_file_problem(int result);
