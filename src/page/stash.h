/* A hidden folder that holds paths as they were before a resumed script saved to them again.
 *
 * All ranks of an attempt share one stash on each file system, and the first to touch a path makes its entry.
 * Any process can put an entry back, also beside another that does so, or after one that was killed at it.
 * Paths are absolute, and only their last part may be a symbolic link. These functions block. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define STASH_PREFIX ".heeler-stash-"
/* The folder in a stash for what a put-back took away, where it was not known to be a repeat. */
#define STASH_ASIDE "aside"
/* For the earlier file, where both must stay. */
#define STASH_EARLIER ".earlier"

/* What was at the path. */
typedef enum {
    STASHED_FILE = 'f',
    STASHED_FOLDER = 'd',
    STASHED_NOTHING = 'n', /* and what is made there stays */
    STASHED_GAP = 'g',     /* nothing, and a checkpoint that is made there is withdrawn */
} Stashed;

typedef enum {
    ENDING_ARRIVED,   /* at the kept step, so that every save was a repeat */
    ENDING_FINISHED,  /* without coming back, so that the unconfirmed saves stand */
    ENDING_CUT_SHORT, /* nobody knows, so what is not known for a repeat is set aside */
} StashEnding;

typedef struct {
    size_t put_back;
    char first[PATH_MAX]; /* of those */
    int failure;          /* a negative errno. The entry is still in the stash */
} StashTally;

/* Makes the stash if need be. Returns what the entry holds, or a negative errno. `absent` is for a path with
 * nothing at it. The path's change is unconfirmed from now on. */
int stash_add(const char *stash, const char *path, Stashed absent);

/* Returns 0 if there is no entry. */
int stash_find(const char *stash, const char *path);

/* Notes that the changes to the path so far were repeats. */
void stash_confirm(const char *stash, const char *path);
bool stash_is_unconfirmed(const char *stash, const char *path);

/* Leaves an empty file at the path if its present one has other names, as an entry's file does. */
int stash_detach(const char *path);

/* Lets what is at the path stand. */
void stash_drop(const char *stash, const char *path, bool keeps_earlier);

void stash_put_back(const char *stash, const char *path, StashEnding ending, StashTally *tally);

/* What is withdrawn stays in the stash until that is closed. */
bool stash_has_withdrawn(const char *stash, const char *path);
void stash_hand_back(const char *stash, const char *path);

/* For a stash whose ranks are gone. Returns whether it is still there, as when it holds something aside. */
bool stash_close(const char *stash, StashEnding ending, StashTally *tally);
void stash_clear_aside(const char *stash);
