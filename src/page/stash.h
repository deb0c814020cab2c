/* A hidden folder that holds paths as they were before a resumed script saved to them again.
 *
 * All ranks of an attempt share one stash on each file system, and the first to touch a path makes its entry.
 * Any process can put an entry back, also beside another that does so, or after one that was killed at it.
 * Paths are absolute, and only their last part may be a symbolic link. These functions block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "page/tree.h"

/* A stash is named PREFIX + lineage + "-" + attempt. A version that may have lost wrongly goes to the
 * lineage's folder beside it, under its whole path, and nothing clears that. */
#define STASH_PREFIX ".heeler-stash-"
#define ASIDE_PREFIX ".heeler-aside-"

/* What was at the path, and what becomes of it at the kept step. */
typedef enum {
    STASHED_NOT,
    STASHED_FILE = 'f',     /* it goes back */
    STASHED_DISPUTED = 'g', /* it goes back, and the later one aside */
    STASHED_OUTDATED = 'o', /* it goes aside */
    STASHED_FOLDER = 'd',
    STASHED_NOTHING = 'n', /* what is made there stays */
} Stashed;

typedef enum {
    ENDING_ARRIVED,   /* at the kept step, so that every save was a repeat */
    ENDING_FINISHED,  /* without coming back, so that the unconfirmed saves stand */
    ENDING_CUT_SHORT, /* all goes back, and what is not known for a repeat is set aside */
} StashEnding;

typedef struct {
    size_t count;
    Path first;
} StashCount;

typedef struct {
    StashCount put_back, aside;
    Path stuck; /* a stash that still has an entry */
    int failure;
} StashTally;

/* Makes the stash if need be. Returns what the entry holds, which is `wanted` unless it was there already, or
 * a negative errno. The path's change is unconfirmed from now on. */
int stash_add(const char *stash, const char *path, Stashed wanted);

Stashed stash_find(const char *stash, const char *path);

/* Notes that the changes to the path so far were repeats. */
void stash_confirm(const char *stash, const char *path);
bool stash_is_unconfirmed(const char *stash, const char *path);

/* Leaves an empty file at the path if its present one has other names, as an entry's file does. */
int stash_detach(const char *path);

/* Lets what is at the path stand, and sets the earlier file aside. */
void stash_drop(const char *stash, const char *path, StashTally *tally);

void stash_put_back(const char *stash, const char *path, StashEnding ending, StashTally *tally);

/* For a stash whose ranks are gone. */
void stash_close(const char *stash, StashEnding ending, StashTally *tally);

/* Gives `warn` a line for each thing that the user must hear of. */
void stash_tell(const StashTally *tally, void (*warn)(const char *line));
