#include "worker/keep/way.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "page/file_names.h"
#include "page/tree.h"
#include "worker/keep/link.h"

/* In the working folder's stash, a link to one on another file system. */
#define POINTER "stash-"

typedef struct {
    char *path;
    const char *stash;
    Stashed kind;
    Leg leg; /* in which it was last touched */
    bool is_confirmed;
    ino_t renamed; /* an earlier file that the script has moved here */
} Touch;

static bool is_open;
static Situation situation;
static Path home, stash_name;
static Touch *touches;
static size_t touch_count, touch_room;
static size_t early_count; /* the touches that make_room() has dealt with */
static off_t largest_size; /* of the earlier files */
static StashTally tally;

#define WARN(format, ...) (void)dprintf(STDERR_FILENO, "heeler: warning: " format "\n", __VA_ARGS__)

bool way_is_open(void) {
    return is_open && link_page();
}

static void warn(const char *line) {
    WARN("%s", line);
}

static void tell_tally(void) {
    stash_tell(&tally, warn);
    tally = (StashTally){0};
}

/* The links come first, since closing their stash removes them. */
static void recover(int64_t lineage) {
    static const char *const PLACES[] = {"/" POINTER "*", ""};
    for (size_t place = 0; place < COUNT_OF(PLACES); place++) {
        glob_t found = {0};
        (void)glob(path_format(STASH_PREFIX "%" PRIx64 "-*%s", lineage, PLACES[place]).text, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            Path stash;
            if (realpath(found.gl_pathv[i], stash.text) && strcmp(basename(stash.text), stash_name.text) != 0)
                stash_close(stash.text, ENDING_CUT_SHORT, &tally);
        }
        globfree(&found);
    }
    if (tally.put_back.count)
        warn("putting back what a lost attempt had saved over");
    tell_tally();
}

void way_begin(int64_t lineage, Times times) {
    const PulsePage *page = link_page();
    home = path_resolve(".");
    stash_name = path_format(STASH_PREFIX "%" PRIx64 "-%" PRIx64, lineage, page->keep.orders.session);
    situation = (Situation){LEG_SETUP, times, &page->saves, home.text};
    recover(lineage);
    is_open = true;
}

/* Linux compares the mounts before it looks for the names. */
static bool can_hold_stash(const char *folder, const char *near) {
    return access(folder, W_OK | X_OK) == 0 &&
           rename(path_format("%s/" STASH_PREFIX "none", folder).text,
                  path_format("%s/" STASH_PREFIX "none", near).text) < 0 &&
           errno == ENOENT;
}

/* As far from the checkpoints as their mount allows, since rotation lists their folder and removes from it.
 * Every rank must come to the same. */
static Path place_stash(const char *path) {
    Path near = path_parent(path), folder = {0};
    while (access(near.text, F_OK) < 0 && near.text[1])
        near = path_parent(near.text);
    if (can_hold_stash(home.text, near.text))
        return path_format("%s/%s", home.text, stash_name.text);
    for (Path above = near;; above = path_parent(above.text)) {
        folder = can_hold_stash(above.text, near.text) ? above : folder;
        if (!above.text[1])
            break;
    }
    return path_format("%s/%s", *folder.text ? folder.text : home.text, stash_name.text);
}

static Path pointer_to(const char *stash) {
    return path_format("%s/%s/" POINTER "%016" PRIx64, home.text, stash_name.text, pulse_hash(stash));
}

/* Tells the agent of it. Returns a lasting copy of the name, or NULL if there is no room. */
static const char *announce(const char *stash) {
    static char known[KEEP_STASHES][KEEP_STASH_SIZE];
    for (size_t i = 0; i < KEEP_STASHES && strlen(stash) < KEEP_STASH_SIZE; i++) {
        if (*known[i] && strcmp(known[i], stash) != 0)
            continue;
        if (!*known[i]) {
            Path first = path_format("%s/%s", home.text, stash_name.text);
            memcpy(known[i], stash, strlen(stash));
            memcpy(link_page()->keep.answers.stashes[i], stash, strlen(stash));
            if (strcmp(first.text, stash) != 0 && announce(first.text)) {
                (void)mkdir(first.text, 0700);
                (void)!symlink(stash, pointer_to(stash).text);
            }
        }
        return known[i];
    }
    return NULL;
}

static int note_touch(const char *path, const char *stash, Stashed kind) {
    if (touch_count == touch_room) {
        Touch *more = reallocarray(touches, 2 * touch_room + 16, sizeof *touches);
        if (!more)
            return -ENOMEM;
        touches = more;
        touch_room = 2 * touch_room + 16;
    }
    Touch touch = {strdup(path), stash, kind, situation.leg, false, 0};
    if (!touch.path)
        return -ENOMEM;
    touches[touch_count++] = touch;
    return (int)kind;
}

static void tell_unguarded(const char *path, int failure) {
    static bool has_told;
    if (!has_told)
        WARN("cannot keep %s from a save that runs again with later weights: %s", path, strerror(-failure));
    has_told = true;
}

static Stashed guard(const char *path, Manner manner) {
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    bool can_be_stashed = !exists || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode) ||
                          (S_ISDIR(status.st_mode) && manner == WITH_A_CHECKPOINT);
    if (!*path || strstr(path, "/" STASH_PREFIX) || strstr(path, "/" ASIDE_PREFIX) ||
        (manner != WITH_A_CHECKPOINT && file_name_is_system(path)))
        return STASHED_NOT;
    Path place = place_stash(path);
    Stashed wanted = stash_find(place.text, path);
    if (!wanted && can_be_stashed)
        wanted = repeats_judge(&situation, path, exists ? &status : NULL, manner);
    if (!wanted)
        return STASHED_NOT;
    const char *stash = announce(place.text);
    int kind = stash ? stash_add(stash, path, wanted) : -ENOSPC;
    if (kind > 0)
        kind = note_touch(path, stash, (Stashed)kind);
    if (kind == STASHED_FILE && exists)
        largest_size = MAX(largest_size, status.st_size);
    if (kind < 0 && exists)
        tell_unguarded(path, kind);
    return (Stashed)MAX(kind, 0);
}

static bool goes_back(Stashed kind) {
    return kind == STASHED_FILE || kind == STASHED_DISPUTED;
}

/* Where the disk has no room for both versions of all files, the known repeats go early. */
static void make_room(const char *path) {
    struct statvfs disk;
    if (early_count == touch_count || !touches[early_count].is_confirmed ||
        statvfs(path_parent(path).text, &disk) < 0)
        return;
    uint64_t wanted = (uint64_t)largest_size * MAX(link_page()->keep.orders.restore_world_size, 2);
    if ((uint64_t)disk.f_bavail * disk.f_frsize >= wanted)
        return;
    for (; early_count < touch_count && touches[early_count].is_confirmed; early_count++) {
        const Touch *touch = &touches[early_count];
        if (touch->kind == STASHED_FILE && touch->leg == LEG_AFTER &&
            !stash_is_unconfirmed(touch->stash, touch->path) && access(touch->path, F_OK) == 0)
            stash_put_back(touch->stash, touch->path, ENDING_ARRIVED, &tally);
    }
}

void way_write(const char *path, bool is_saved, bool empties) {
    Manner manner = is_saved ? BY_A_SAVE : BY_ANY_CALL;
    Path target;
    /* Some writers follow a link, and some put their file in its place. */
    if (realpath(path, target.text) && strcmp(target.text, path) != 0) {
        guard(path, manner);
        path = target.text;
    }
    make_room(path);
    int result = guard(path, manner) && empties ? stash_detach(path) : 0;
    if (result < 0)
        tell_unguarded(path, result);
}

void way_change(const char *path) {
    guard(path, BY_ANY_CALL);
}

static bool is_earlier_checkpoint(const char *path, const struct stat *status, void *context) {
    (void)context;
    return !S_ISDIR(status->st_mode) && goes_back(guard(path, BY_ANY_CALL));
}

typedef struct {
    const char *from;
    const char *to; /* NULL for a removal */
    Manner manner;
} Move;

static bool guard_moved(const char *path, const struct stat *status, void *context) {
    const Move *move = context;
    Stashed kind = guard(path, move->manner);
    if (!move->to || S_ISDIR(status->st_mode))
        return false;
    /* Under its new name, a write must not reach the file that the stash holds. */
    Manner manner = goes_back(kind) ? WITH_A_CHECKPOINT : kind ? BY_A_SAVE : BY_ANY_CALL;
    const char *rest = path + strlen(move->from);
    if (guard(path_format("%s%s", move->to, rest).text, manner) && goes_back(kind) && !*rest)
        touches[touch_count - 1].renamed = status->st_ino;
    return false;
}

void way_move(const char *from, const char *to) {
    struct stat status;
    if (lstat(from, &status) < 0)
        return;
    bool is_whole = S_ISDIR(status.st_mode) && tree_walk(from, is_earlier_checkpoint, NULL);
    tree_walk(from, guard_moved, &(Move){from, to, is_whole ? WITH_A_CHECKPOINT : BY_ANY_CALL});
}

void way_go_on(Leg leg) {
    for (size_t i = touch_count; i > 0 && !touches[i - 1].is_confirmed; i--) {
        stash_confirm(touches[i - 1].stash, touches[i - 1].path);
        touches[i - 1].is_confirmed = true;
    }
    situation.leg = leg;
}

static void let_stand(const char *written) {
    for (const Touch *touch = touches; touch < touches + touch_count; touch++)
        if (strcmp(written, touch->path) == 0)
            stash_drop(touch->stash, touch->path, &tally);
}

bool way_stop(void) {
    DIR *descriptors = is_open && touch_count ? opendir("/proc/self/fd") : NULL;
    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        Path link = path_format("/proc/self/fd/%s", entry->d_name), target = {0};
        struct stat status;
        if (lstat(link.text, &status) == 0 && status.st_mode & S_IWUSR &&
            readlink(link.text, target.text, sizeof target.text - 1) > 0)
            let_stand(target.text);
    }
    if (descriptors)
        closedir(descriptors);
    is_open = false;
    for (size_t i = 0; i < touch_count; i++)
        if (touches[i].kind != STASHED_NOTHING)
            return true;
    return false;
}

static int by_path(const void *one, const void *other) {
    return strcmp(((const Touch *)one)->path, ((const Touch *)other)->path);
}

static void tell_of_new_file(const Touch *touch) {
    static bool has_told;
    if (has_told || touch->kind != STASHED_NOTHING || touch->leg != LEG_AFTER ||
        !file_name_is_checkpoint(touch->path) || access(touch->path, F_OK) < 0)
        return;
    WARN("%s was not there, and the script has now saved it with the state of the kept step", touch->path);
    has_told = true;
}

/* Once it is back under its old name too, the script's next rename of it would do nothing. */
static void part_renamed(const Touch *touch) {
    struct stat status;
    if (touch->renamed && lstat(touch->path, &status) == 0 && status.st_ino == touch->renamed &&
        status.st_nlink > 1)
        tree_unshare(touch->path);
}

void way_end(StashEnding ending, bool is_exit) {
    if (touch_count)
        qsort(touches, touch_count, sizeof *touches, by_path);
    for (const Touch *touch = touches; touch < touches + touch_count; touch++) {
        if (is_exit && stash_is_unconfirmed(touch->stash, touch->path))
            continue;
        stash_put_back(touch->stash, touch->path, ending, &tally);
        if (touch->is_confirmed)
            tell_of_new_file(touch);
    }
    for (const Touch *touch = touches; touch < touches + touch_count; touch++) {
        part_renamed(touch);
        if (rmdir(touch->stash) == 0 && unlink(pointer_to(touch->stash).text) == 0)
            (void)rmdir(path_parent(pointer_to(touch->stash).text).text);
        free(touch->path);
    }
    touch_count = early_count = 0;
    /* A restart waits for the agent to close those that are named. */
    if (!is_exit && !tally.failure)
        memset(link_page()->keep.answers.stashes, 0, sizeof link_page()->keep.answers.stashes);
    tell_tally();
}
