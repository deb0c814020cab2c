#include "worker/keep/way.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
} Touch;

static bool is_open;
static Situation situation;
static Path home, stash_name;
static Touch *touches;
static size_t touch_count, touch_room, gap_count;

#define WARN(format, ...) (void)dprintf(STDERR_FILENO, "heeler: warning: " format "\n", __VA_ARGS__)

bool way_is_open(void) {
    return is_open && link_page();
}

static void tell_of_failure(const char *stash, const StashTally *tally) {
    if (tally->failure)
        WARN("cannot put back all earlier saves (%s); they are in %s", strerror(-tally->failure), stash);
}

/* The links come first, since closing their stash removes them. */
static void recover(int64_t lineage) {
    static const char *const PLACES[] = {"/" POINTER "*", ""};
    for (size_t place = 0; place < COUNT_OF(PLACES); place++) {
        glob_t found = {0};
        (void)glob(path_format(STASH_PREFIX "%" PRIx64 "-*%s", lineage, PLACES[place]).text, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            Path stash;
            StashTally tally = {0};
            if (!realpath(found.gl_pathv[i], stash.text) ||
                strcmp(basename(stash.text), stash_name.text) == 0)
                continue;
            if (stash_close(stash.text, ENDING_CUT_SHORT, &tally) && tally.put_back)
                WARN("put back %s and all else that a lost attempt had saved over; its files are in %s",
                     tally.first, stash.text);
            tell_of_failure(stash.text, &tally);
        }
        globfree(&found);
    }
}

void way_begin(int64_t lineage, Nanos copied_at, Nanos edited_at) {
    const PulsePage *page = link_page();
    home = path_resolve(".");
    stash_name = path_format(STASH_PREFIX "%" PRIx64 "-%" PRIx64, lineage, page->keep.orders.session);
    situation = (Situation){LEG_SETUP, copied_at, edited_at, &page->saves, home.text};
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
    Touch touch = {strdup(path), stash, kind, situation.leg, false};
    if (!touch.path)
        return -ENOMEM;
    touches[touch_count++] = touch;
    gap_count += kind == STASHED_GAP;
    return (int)kind;
}

/* A new file would make a checkpoint look whole, which the failed attempt tore and which is put back so. */
static bool joins_earlier_files(const char *path) {
    if (!repeats_are_joint(&situation, path))
        return false;
    Path folder = path_parent(path);
    for (size_t i = touch_count; i-- > 0;)
        if (touches[i].kind == STASHED_FILE && strcmp(path_parent(touches[i].path).text, folder.text) == 0)
            return repeats_are_joint(&situation, touches[i].path);
    return false;
}

static void tell_unguarded(const char *path, int failure) {
    static bool has_told;
    if (!has_told)
        WARN("cannot keep %s from a save that runs again with later weights: %s", path, strerror(-failure));
    has_told = true;
}

typedef enum {
    BY_ANY_CALL,
    BY_A_SAVE,
    WITH_A_CHECKPOINT, /* it is a part of one, whatever its name */
} Manner;

/* Returns what the path's entry holds, or 0 if it has none. */
static int guard(const char *path, Manner manner) {
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    bool is_file = !exists || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode);
    if (!*path || strstr(path, "/" STASH_PREFIX) ||
        (manner != WITH_A_CHECKPOINT && file_name_is_system(path)))
        return 0;
    Path place = place_stash(path);
    bool is_covered =
        manner == WITH_A_CHECKPOINT
            ? is_file || S_ISDIR(status.st_mode)
            : is_file && repeats_cover(&situation, path, exists ? &status : NULL, manner == BY_A_SAVE);
    if (!is_covered && !stash_find(place.text, path))
        return 0;
    const char *stash = announce(place.text);
    bool is_gap = !exists && (repeats_misname(&situation, path) || joins_earlier_files(path));
    int kind = stash ? stash_add(stash, path, is_gap ? STASHED_GAP : STASHED_NOTHING) : -ENOSPC;
    if (kind > 0)
        kind = note_touch(path, stash, (Stashed)kind);
    if (kind < 0 && exists)
        tell_unguarded(path, kind);
    return MAX(kind, 0);
}

/* One that went with a checkpoint's folder, and that the script has begun anew. */
static bool is_fresh_log(const char *path) {
    return situation.leg == LEG_SETUP && file_name_is_log(path) && !repeats_are_joint(&situation, path);
}

void way_append(const char *path) {
    if (is_fresh_log(path))
        stash_drop(place_stash(path).text, path, false);
}

void way_write(const char *path, bool is_saved, bool empties) {
    Manner manner = is_saved ? BY_A_SAVE : BY_ANY_CALL;
    Path target;
    if (!is_saved)
        way_append(path);
    /* Some writers follow a link, and some put their file in its place. */
    if (realpath(path, target.text) && strcmp(target.text, path) != 0) {
        guard(path, manner);
        path = target.text;
    }
    int result = guard(path, manner) && empties ? stash_detach(path) : 0;
    if (result < 0)
        tell_unguarded(path, result);
}

void way_remove(const char *path) {
    if (lstat(path, &(struct stat){0}) == 0)
        guard(path, BY_ANY_CALL);
}

static bool is_earlier_checkpoint(const char *path, const struct stat *status, void *context) {
    (void)context;
    return !S_ISDIR(status->st_mode) && guard(path, BY_ANY_CALL) == STASHED_FILE;
}

typedef struct {
    const char *from;
    const char *to; /* NULL for a removal */
    Manner manner;
} Move;

static bool guard_moved(const char *path, const struct stat *status, void *context) {
    const Move *move = context;
    int kind = guard(path, move->manner);
    /* Under its new name, a write must not reach the file that the stash holds. */
    if (move->to && !S_ISDIR(status->st_mode))
        guard(path_format("%s%s", move->to, path + strlen(move->from)).text, kind == STASHED_FILE
                                                                                 ? WITH_A_CHECKPOINT
                                                                             : kind ? BY_A_SAVE
                                                                                    : BY_ANY_CALL);
    return false;
}

void way_move(const char *from, const char *to) {
    struct stat status;
    if (lstat(from, &status) < 0)
        return;
    bool is_folder = S_ISDIR(status.st_mode);
    if (to && is_folder)
        way_make_folder(to);
    bool is_whole = is_folder && tree_walk(from, is_earlier_checkpoint, NULL);
    tree_walk(from, guard_moved, &(Move){from, to, is_whole ? WITH_A_CHECKPOINT : BY_ANY_CALL});
}

void way_make_folder(const char *path) {
    if (repeats_misname(&situation, path))
        guard(path, access(path, F_OK) < 0 ? WITH_A_CHECKPOINT : BY_ANY_CALL);
}

void way_make_link(const char *path) {
    guard(path, situation.leg == LEG_SETUP ? BY_ANY_CALL : BY_A_SAVE);
}

void way_go_on(Leg leg) {
    for (size_t i = touch_count; i > 0 && !touches[i - 1].is_confirmed; i--) {
        stash_confirm(touches[i - 1].stash, touches[i - 1].path);
        touches[i - 1].is_confirmed = true;
    }
    situation.leg = leg;
}

/* A checkpoint that was saved after a loop may only lack its close(). */
static void let_stand(const char *written) {
    for (size_t i = touch_count; i-- > 0;) {
        const Touch *touch = &touches[i];
        if (!path_is_within(written, touch->path) || touch->kind == STASHED_FOLDER ||
            !stash_find(touch->stash, touch->path))
            continue;
        bool is_doubtful =
            touch->kind == STASHED_FILE && touch->leg != LEG_SETUP && file_name_is_checkpoint(written);
        if (is_doubtful)
            WARN("%s is still open, so it stays as it was written again; the earlier one is %s" STASH_EARLIER,
                 written, basename(written));
        stash_drop(touch->stash, touch->path, is_doubtful);
    }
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
    if (has_told || touch->kind != STASHED_NOTHING || touch->leg < LEG_AFTER ||
        !file_name_is_checkpoint(touch->path) || access(touch->path, F_OK) < 0)
        return;
    WARN("%s was not there, and the script has now saved it with the state of the kept step", touch->path);
    has_told = true;
}

void way_end(StashEnding ending, bool is_exit) {
    StashTally tally = {0};
    if (touch_count)
        qsort(touches, touch_count, sizeof *touches, by_path);
    for (const Touch *touch = touches; touch < touches + touch_count; touch++) {
        if (is_exit && stash_is_unconfirmed(touch->stash, touch->path))
            continue;
        stash_put_back(touch->stash, touch->path, ending, &tally);
        tell_of_failure(touch->stash, &tally);
        tally.failure = 0;
        if (touch->is_confirmed)
            tell_of_new_file(touch);
    }
    size_t count = touch_count;
    touch_count = 0;
    for (size_t i = 0; i < count; i++) {
        Touch touch = touches[i];
        if (rmdir(touch.stash) == 0 && unlink(pointer_to(touch.stash).text) == 0)
            (void)rmdir(path_parent(pointer_to(touch.stash).text).text);
        if (touch.kind == STASHED_GAP && stash_has_withdrawn(touch.stash, touch.path))
            touches[touch_count++] = touch;
        else
            free(touch.path);
    }
    gap_count = touch_count;
    if (tally.put_back)
        WARN("saves ran again on the way back to the kept step; heeler undid that for %s%s", tally.first,
             tally.put_back > 1 ? " and others" : "");
}

bool way_has_gaps(void) {
    return gap_count > 0;
}

void way_name(const char *unresolved) {
    for (Touch *touch = touches; touch < touches + touch_count; touch++) {
        if (touch->kind != STASHED_GAP || !strstr(unresolved, basename(touch->path)) ||
            !path_is_within(path_resolve(unresolved).text, touch->path))
            continue;
        stash_hand_back(touch->stash, touch->path);
        touch->kind = STASHED_NOTHING;
        gap_count--;
    }
}
