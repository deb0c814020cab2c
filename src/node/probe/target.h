/* One live process that is being looked at: its memory and its files in /proc. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "node/probe/linker.h"

typedef struct {
    pid_t pid;
    pid_t live_tid; /* differs from `pid` once the main thread has ended, which empties /proc/PID */
    Memory *memory; /* NULL where it cannot be read */
    int memory_fd;  /* -1 while process_vm_readv serves */
} Target;

/* Sets up `memory`. `offered_fd` is a descriptor of /proc/PID/mem that stays the caller's, or -1. */
int target_open_memory(Target *target, int offered_fd, Error *error);
void target_close_memory(Target *target);

/* For a reader that comes back to the same pages again and again. */
void target_read_ahead(Target *target);

/* Finds the executable or library that has CPython's runtime. Needs the memory to be open. */
bool target_find_python(const Target *target, LoadedObject *object);

/* An entry of the auxiliary vector, such as AT_PHDR, or 0. */
uint64_t target_auxiliary(const Target *target, uint64_t type);

typedef struct {
    char text[96];
} ProcPath;

/* The path of one of the process's files in /proc, such as "fd/%d". */
ProcPath target_path(const Target *target, const char *format, ...) PRINTF_LIKE(2, 3);

/* The contents of a file in /proc, or "" where it cannot be read. Never NULL. */
char *proc_read(const char *path);
char *proc_read_thread(pid_t pid, pid_t tid, const char *name);

/* Where a link in /proc points, or NULL. */
char *proc_read_link(const char *path);

/* What follows `key` in the line of `text` that starts with it, or NULL. */
const char *proc_field(const char *text, const char *key);
int64_t proc_field_integer(const char *text, const char *key, int64_t fallback);

/* The entries of a folder that are numbers, such as threads or descriptors: at most `limit`. */
int *proc_list_numbers(const char *path, size_t limit, size_t *count);

/* Makes a path that the process used absolute. `folder_fd` is its descriptor, or AT_FDCWD. */
char *target_absolute_path(const Target *target, int folder_fd, const char *path);
