/* Paths and whole folders, for code that may run in a rank. No function follows a link inside a folder. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/cleanup.h"

typedef struct {
    char text[PATH_MAX];
} Path;

/* Empty if it is too long, so that no call finds a file by it. */
Path path_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* Of an absolute path. */
Path path_parent(const char *path);

/* Whether it is `folder`, or lies in it. */
bool path_is_within(const char *path, const char *folder);

/* The absolute path, with no link but in its last part. It need not exist. */
Path path_resolve(const char *path);

/* Returns true to end the walk. */
typedef bool TreeVisitor(const char *path, const struct stat *status, void *context);

/* Visits the path and all that is in it, each folder after its contents. Returns whether a visit ended it. */
bool tree_walk(const char *path, TreeVisitor *visit, void *context);
void tree_remove(const char *path);

/* Whether both are regular files, with the same bytes. */
bool tree_are_alike(const char *one, const char *other);

/* The mode, and as much of the ownership as this user may give. */
void tree_give_rights(int fd, const struct stat *model);

/* Puts a copy in the file's place, so that a write does not reach its other names. */
void tree_unshare(const char *path);

/* Gives a file or a symbolic link a second name. Where it cannot, it makes a whole copy or nothing. */
int tree_duplicate(const char *from, const char *to);
