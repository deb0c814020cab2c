#include "page/stash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "page/file_names.h"
#include "page/hash.h"
#include "page/tree.h"

/* An entry's files are named by the path's hash, with these endings. The record has the letter of what was
 * there, and the path. It is empty until the rest is in place, and is the last to go. */
#define RECORD ".path"
#define EARLIER ".was"
#define UNCONFIRMED ".unconfirmed"
#define WITHDRAWN ".withdrawn"

/* Where there are no hard links, the rank that makes an entry copies the file. */
#define PATIENCE_WITH_MAKER (30 * MINUTE)
#define POLL_MILLISECONDS 2
#define NOBODY 65534
/* What was written this long after a rank last used the entry is somebody else's work. */
#define LONGEST_SAVE HOUR

static Path part_of(const char *stash, const char *path, const char *ending) {
    return path_format("%s/%016" PRIx64 "%s", stash, pulse_hash(path), ending);
}

static bool exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

/* Another user's could name any file of this one's. NFS gives what root makes to nobody. */
static bool is_own(const char *stash) {
    struct stat status;
    return lstat(stash, &status) == 0 && S_ISDIR(status.st_mode) &&
           (status.st_uid == geteuid() || (geteuid() == 0 && status.st_uid == NOBODY));
}

/* Returns the letter, 0 if the record is unfinished, or a negative errno. */
static int read_record(const char *record, Path *text) {
    *text = (Path){0};
    AUTO_CLOSE int fd = open(record, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    return fd < 0 || read(fd, text->text, sizeof text->text - 1) < 0 ? -errno : (unsigned char)text->text[0];
}

int stash_find(const char *stash, const char *path) {
    Path record = part_of(stash, path, RECORD), text;
    int kind;
    for (Nanos began = clock_now();
         (kind = read_record(record.text, &text)) == 0 && clock_now() - began < PATIENCE_WITH_MAKER;)
        poll(NULL, 0, POLL_MILLISECONDS);
    return MAX(kind, 0);
}

static int take_earlier(const char *path, const char *earlier, Stashed absent) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? (int)absent : -errno;
    if (S_ISDIR(status.st_mode))
        return mkdir(earlier, status.st_mode & ALLPERMS) < 0 ? -errno : STASHED_FOLDER;
    int result = tree_duplicate(path, earlier);
    return result < 0 ? result : STASHED_FILE;
}

static void forget(const char *stash, const char *path) {
    (void)remove(part_of(stash, path, EARLIER).text);
    unlink(part_of(stash, path, UNCONFIRMED).text);
    unlink(part_of(stash, path, RECORD).text);
}

static int make_entry(const char *stash, const char *path, Stashed absent) {
    if (mkdir(stash, 0700) < 0 && errno != EEXIST)
        return -errno;
    if (!is_own(stash))
        return exists(stash) ? -EPERM : -ENOENT;
    AUTO_CLOSE int fd =
        open(part_of(stash, path, RECORD).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int kind = take_earlier(path, part_of(stash, path, EARLIER).text, absent);
    if (kind > 0 && (dprintf(fd, "%c%s", kind, path) < 0 || close(fd_take(&fd)) < 0))
        kind = -errno;
    if (kind < 0)
        forget(stash, path);
    return kind;
}

int stash_add(const char *stash, const char *path, Stashed absent) {
    int kind = make_entry(stash, path, absent);
    /* A rank that has arrived may have removed the entry, or the stash, just then. */
    if (kind == -ENOENT || (kind == -EEXIST && !(kind = stash_find(stash, path))))
        kind = make_entry(stash, path, absent);
    if (kind > 0) {
        (void)utimensat(AT_FDCWD, part_of(stash, path, RECORD).text, NULL, 0);
        AUTO_CLOSE int mark =
            open(part_of(stash, path, UNCONFIRMED).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        (void)mark;
    }
    return kind;
}

void stash_confirm(const char *stash, const char *path) {
    (void)utimensat(AT_FDCWD, part_of(stash, path, RECORD).text, NULL, 0);
    unlink(part_of(stash, path, UNCONFIRMED).text);
}

bool stash_is_unconfirmed(const char *stash, const char *path) {
    return exists(part_of(stash, path, UNCONFIRMED).text);
}

bool stash_has_withdrawn(const char *stash, const char *path) {
    return exists(part_of(stash, path, WITHDRAWN).text);
}

int stash_detach(const char *path) {
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink < 2 || access(path, W_OK) < 0)
        return 0;
    if (unlink(path) < 0 && errno != ENOENT)
        return -errno;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        (void)fchmod(fd, status.st_mode & ACCESSPERMS);
    return 0;
}

void stash_drop(const char *stash, const char *path, bool keeps_earlier) {
    Path earlier = part_of(stash, path, EARLIER), beside = path_format("%s" STASH_EARLIER, path);
    int result = keeps_earlier ? tree_duplicate(earlier.text, beside.text) : 0;
    /* One that is there already is older still, and so nearer to what the job first wrote. */
    if (result == 0 || result == -EEXIST || result == -ENOENT)
        forget(stash, path);
}

static Path aside_of(const char *stash, const char *path) {
    (void)mkdir(path_format("%s/" STASH_ASIDE, stash).text, 0700);
    return path_format("%s/" STASH_ASIDE "/%08" PRIx32 "-%.200s", stash, (uint32_t)pulse_hash(path),
                       basename(path));
}

static bool withdraw(const char *stash, const char *path, StashEnding ending) {
    Path target = ending == ENDING_CUT_SHORT ? aside_of(stash, path) : part_of(stash, path, WITHDRAWN);
    return !exists(target.text) && rename(path, target.text) == 0;
}

void stash_hand_back(const char *stash, const char *path) {
    if (!exists(path))
        (void)rename(part_of(stash, path, WITHDRAWN).text, path);
}

static void make_parents(const char *path) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        (void)mkdir(path_format("%.*s", (int)(slash - path), path).text, ACCESSPERMS);
}

/* A folder with a quota of its own takes no file from outside. */
static int move_in(const char *earlier, const char *path) {
    if (rename(earlier, path) == 0)
        return 0;
    if (errno != EXDEV)
        return -errno;
    Path copy = path_format("%s.heeler-%d", path, getpid());
    int result = tree_duplicate(earlier, copy.text);
    return result == 0 && rename(copy.text, path) < 0 ? -errno : result;
}

/* This and undo() return whether they changed the path, or a negative errno. */
static int restore(const char *stash, const char *path, StashEnding ending) {
    Path earlier = part_of(stash, path, EARLIER);
    struct stat was, is;
    if (lstat(earlier.text, &was) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (lstat(path, &is) < 0)
        make_parents(path);
    else if ((is.st_ino == was.st_ino && is.st_dev == was.st_dev) ||
             (S_ISDIR(is.st_mode) && S_ISDIR(was.st_mode)))
        return 0;
    else if (S_ISDIR(is.st_mode) || S_ISDIR(was.st_mode))
        withdraw(stash, path, ending);
    else if (ending == ENDING_CUT_SHORT && is.st_size)
        (void)tree_duplicate(path, aside_of(stash, path).text);
    if (S_ISDIR(was.st_mode))
        return mkdir(path, was.st_mode & ALLPERMS) < 0 && errno != EEXIST ? -errno : 0;
    int result = move_in(earlier.text, path);
    return result == 0 ? 1 : exists(earlier.text) ? result : 0;
}

static bool is_a_checkpoint(const char *path, const struct stat *status, void *context) {
    return !S_ISDIR(status->st_mode) &&
           (strcmp(path, context) == 0 || file_name_is_checkpoint(path) || strstr(basename(path), ".distcp"));
}

static int undo(const char *stash, const char *path, int kind, StashEnding ending) {
    /* Through a link that has taken a folder's place, it would reach files that no entry covers. */
    bool is_direct = strcmp(path_resolve(path).text, path) == 0;
    if (kind == STASHED_FILE || kind == STASHED_FOLDER)
        return is_direct ? restore(stash, path, ending) : -ELOOP;
    return kind == STASHED_GAP && is_direct && tree_walk(path, is_a_checkpoint, (void *)path) &&
           withdraw(stash, path, ending);
}

void stash_put_back(const char *stash, const char *path, StashEnding ending, StashTally *tally) {
    Path record = part_of(stash, path, RECORD), text;
    int kind = read_record(record.text, &text);
    struct stat noted, is;
    if (kind <= 0 || lstat(record.text, &noted) < 0)
        return;
    bool is_there = lstat(path, &is) == 0, is_file = is_there && S_ISREG(is.st_mode);
    bool is_unconfirmed = stash_is_unconfirmed(stash, path);
    Nanos written_after =
        is_there ? (is.st_mtime - noted.st_mtime) * SECOND + is.st_mtim.tv_nsec - noted.st_mtim.tv_nsec : 0;
    /* An empty one is what stash_detach() left for a write that never came. */
    bool stands = ending == ENDING_FINISHED && is_unconfirmed && !(is_file && !is.st_size);
    if (stands || (ending != ENDING_ARRIVED && is_file && written_after > LONGEST_SAVE)) {
        stash_drop(stash, path, !stands);
        return;
    }
    int result = undo(stash, path, kind, is_unconfirmed || written_after > 0 ? ending : ENDING_ARRIVED);
    if (result < 0) {
        tally->failure = result;
        return;
    }
    if (result > 0 && tally->put_back++ == 0)
        (void)snprintf(tally->first, sizeof tally->first, "%s", path);
    forget(stash, path);
}

static bool ends_with(const char *name, const char *ending) {
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, ending) == 0;
}

static int by_text(const void *one, const void *other) {
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* A folder comes before what is in it. */
static void put_all_back(const char *stash, struct dirent **names, int count, StashEnding ending,
                         StashTally *tally) {
    AUTO_FREE char **paths = calloc((size_t)count + 1, sizeof *paths);
    size_t found = 0;
    for (int i = 0; paths && i < count; i++) {
        Path record = path_format("%s/%s", stash, names[i]->d_name), text;
        int kind = ends_with(record.text, RECORD) ? read_record(record.text, &text) : -ENOENT;
        if (kind > 0 && (paths[found] = strdup(text.text + 1)))
            found++;
        else if (kind == 0)
            unlink(record.text); /* its maker died before it touched the path */
    }
    if (found)
        qsort(paths, found, sizeof *paths, by_text);
    for (size_t i = 0; i < found; i++) {
        stash_put_back(stash, paths[i], ending, tally);
        free(paths[i]);
    }
}

static bool is_spent(const char *stash, const char *name) {
    return name[0] != '.' && strcmp(name, STASH_ASIDE) != 0 &&
           !exists(path_format("%s/%.16s" RECORD, stash, name).text);
}

bool stash_close(const char *stash, StashEnding ending, StashTally *tally) {
    if (strncmp(basename(stash), STASH_PREFIX, strlen(STASH_PREFIX)) != 0 || !is_own(stash))
        return false;
    /* The second pass finds what the first has withdrawn. */
    for (int pass = 0; pass < 2; pass++) {
        struct dirent **names = NULL;
        int count = scandir(stash, &names, NULL, NULL);
        if (pass == 0 && count > 0)
            put_all_back(stash, names, count, ending, tally);
        for (int i = 0; i < count; i++) {
            if (pass == 1 && is_spent(stash, names[i]->d_name))
                tree_remove(path_format("%s/%s", stash, names[i]->d_name).text);
            free(names[i]);
        }
        free(names);
    }
    (void)rmdir(path_format("%s/" STASH_ASIDE, stash).text);
    return rmdir(stash) < 0 && errno != ENOENT;
}

void stash_clear_aside(const char *stash) {
    tree_remove(path_format("%s/" STASH_ASIDE, stash).text);
    (void)rmdir(stash);
}
