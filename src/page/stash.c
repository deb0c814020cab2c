#include "page/stash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "page/hash.h"

/* An entry's files are named by the path's hash, with these endings. The record has the letter of what was
 * there, and the path. It is empty until the rest is in place, and is the last to go. */
#define RECORD ".path"
#define EARLIER ".was"
#define UNCONFIRMED ".unconfirmed"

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

Stashed stash_find(const char *stash, const char *path) {
    Path record = part_of(stash, path, RECORD), text;
    int kind;
    for (Nanos began = clock_now();
         (kind = read_record(record.text, &text)) == 0 && clock_now() - began < PATIENCE_WITH_MAKER;)
        poll(NULL, 0, POLL_MILLISECONDS);
    return (Stashed)MAX(kind, 0);
}

static int take_earlier(const char *path, const char *earlier, Stashed kind) {
    struct stat status;
    if (kind == STASHED_NOTHING)
        return STASHED_NOTHING;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? STASHED_NOTHING : -errno;
    if (S_ISDIR(status.st_mode))
        return mkdir(earlier, status.st_mode & ALLPERMS) < 0 ? -errno : STASHED_FOLDER;
    int result = tree_duplicate(path, earlier);
    return result < 0 ? result : (int)kind;
}

static void forget(const char *stash, const char *path) {
    (void)remove(part_of(stash, path, EARLIER).text);
    unlink(part_of(stash, path, UNCONFIRMED).text);
    unlink(part_of(stash, path, RECORD).text);
}

static int make_entry(const char *stash, const char *path, Stashed wanted) {
    if (mkdir(stash, 0700) < 0 && errno != EEXIST)
        return -errno;
    if (!is_own(stash))
        return exists(stash) ? -EPERM : -ENOENT;
    AUTO_CLOSE int fd =
        open(part_of(stash, path, RECORD).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int kind = take_earlier(path, part_of(stash, path, EARLIER).text, wanted);
    if (kind > 0 && (dprintf(fd, "%c%s", kind, path) < 0 || close(fd_take(&fd)) < 0))
        kind = -errno;
    if (kind < 0)
        forget(stash, path);
    return kind;
}

int stash_add(const char *stash, const char *path, Stashed wanted) {
    int kind = make_entry(stash, path, wanted);
    /* A rank that has arrived may have removed the entry, or the stash, just then. */
    if (kind == -ENOENT || (kind == -EEXIST && !(kind = (int)stash_find(stash, path))))
        kind = make_entry(stash, path, wanted);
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

int stash_detach(const char *path) {
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink < 2 || access(path, W_OK) < 0)
        return 0;
    if (unlink(path) < 0 && errno != ENOENT)
        return -errno;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        tree_give_rights(fd, &status);
    return 0;
}

static void make_parents(const char *path) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        (void)mkdir(path_format("%.*s", (int)(slash - path), path).text, ACCESSPERMS);
}

static void add_to(StashCount *counted, const char *path) {
    if (counted->count++ == 0)
        counted->first = path_format("%s", path);
}

/* The ending hides it from a script that searches for checkpoints. */
static Path place_aside(const char *stash, const char *path, const char *ending) {
    const char *lineage = basename(stash) + strlen(STASH_PREFIX);
    Path folder = path_format("%.*s" ASIDE_PREFIX "%.*s", (int)(basename(stash) - stash), stash,
                              (int)strcspn(lineage, "-"), lineage);
    Path place = path_format("%s%s%s", folder.text, path, ending);
    if ((mkdir(folder.text, 0700) < 0 && errno != EEXIST) || !is_own(folder.text) || !*place.text)
        return (Path){0};
    make_parents(place.text);
    return place;
}

static bool are_one(const struct stat *one, const struct stat *other) {
    return one->st_ino == other->st_ino && one->st_dev == other->st_dev;
}

void stash_drop(const char *stash, const char *path, StashTally *tally) {
    Path earlier = part_of(stash, path, EARLIER);
    struct stat was, is;
    if (lstat(earlier.text, &was) == 0 && !S_ISDIR(was.st_mode) &&
        (lstat(path, &is) < 0 || !(are_one(&was, &is) || tree_are_alike(earlier.text, path)))) {
        Path place = place_aside(stash, path, ".earlier");
        /* One that is there already is older still, and so nearer to what the job first wrote. */
        if (!exists(place.text) && rename(earlier.text, place.text) == 0)
            add_to(&tally->aside, place.text);
    }
    forget(stash, path);
}

/* A file stays at its path, so that the path is never empty. */
static void set_later_aside(const char *stash, const char *path, bool clears, StashTally *tally) {
    Path place = place_aside(stash, path, ".later"), earlier = part_of(stash, path, EARLIER);
    Path taken = path_format("%s/%" PRIx64 "-%d", path_parent(place.text).text, clock_now(), getpid());
    if (!*place.text || (clears ? rename(path, taken.text) : tree_duplicate(path, taken.text)) < 0)
        return;
    /* If another rank has put the earlier file back meanwhile, it has set the later one aside too. */
    if (clears || exists(earlier.text)) {
        tree_remove(place.text);
        if (rename(taken.text, place.text) == 0)
            add_to(&tally->aside, place.text);
    }
    if (!clears)
        unlink(taken.text);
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

/* Returns whether it changed a file, or a negative errno. */
static int restore(const char *stash, const char *path, bool keeps_later, StashTally *tally) {
    Path earlier = part_of(stash, path, EARLIER);
    struct stat was, is;
    if (lstat(earlier.text, &was) < 0)
        return errno == ENOENT ? 0 : -errno;
    /* Through a link that has taken a folder's place, it would reach files that no entry covers. */
    if (strcmp(path_resolve(path).text, path) != 0)
        return -ELOOP;
    if (lstat(path, &is) < 0)
        make_parents(path);
    else if (are_one(&was, &is) || (S_ISDIR(is.st_mode) && S_ISDIR(was.st_mode)))
        return 0;
    else if (S_ISDIR(is.st_mode) || S_ISDIR(was.st_mode))
        set_later_aside(stash, path, true, tally);
    else if (keeps_later && is.st_size && !tree_are_alike(earlier.text, path))
        set_later_aside(stash, path, false, tally);
    if (S_ISDIR(was.st_mode))
        return mkdir(path, was.st_mode & ALLPERMS) < 0 && errno != EEXIST ? -errno : 0;
    int result = move_in(earlier.text, path);
    return result == 0 ? 1 : exists(earlier.text) ? result : 0;
}

void stash_put_back(const char *stash, const char *path, StashEnding ending, StashTally *tally) {
    Path record = part_of(stash, path, RECORD), text;
    int kind = read_record(record.text, &text);
    struct stat noted, is;
    if (kind <= 0 || lstat(record.text, &noted) < 0)
        return;
    bool is_there = lstat(path, &is) == 0, is_file = is_there && S_ISREG(is.st_mode);
    bool is_unconfirmed = stash_is_unconfirmed(stash, path), is_cut_short = ending == ENDING_CUT_SHORT;
    Nanos written_after =
        is_there ? (is.st_mtime - noted.st_mtime) * SECOND + is.st_mtim.tv_nsec - noted.st_mtim.tv_nsec : 0;
    bool stands =
        !is_cut_short && (kind == STASHED_OUTDATED || (ending == ENDING_FINISHED && is_unconfirmed));
    bool is_anothers = ending != ENDING_ARRIVED && is_file && written_after > LONGEST_SAVE;
    /* An empty one is what stash_detach() left for a write that never came. */
    if ((stands || is_anothers) && !(is_file && !is.st_size)) {
        stash_drop(stash, path, tally);
        return;
    }
    bool keeps_later = kind == STASHED_DISPUTED || (is_cut_short && (is_unconfirmed || written_after > 0));
    int result = restore(stash, path, keeps_later, tally);
    if (result < 0) {
        tally->failure = result;
        tally->stuck = path_format("%s", stash);
        return;
    }
    if (result > 0)
        add_to(&tally->put_back, path);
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
    return name[0] != '.' && !exists(path_format("%s/%.16s" RECORD, stash, name).text);
}

void stash_close(const char *stash, StashEnding ending, StashTally *tally) {
    if (strncmp(basename(stash), STASH_PREFIX, strlen(STASH_PREFIX)) != 0 || !is_own(stash))
        return;
    struct dirent **names = NULL;
    int count = scandir(stash, &names, NULL, NULL);
    if (count > 0)
        put_all_back(stash, names, count, ending, tally);
    for (int i = 0; i < count; i++) {
        if (is_spent(stash, names[i]->d_name))
            (void)remove(path_format("%s/%s", stash, names[i]->d_name).text);
        free(names[i]);
    }
    free(names);
    (void)rmdir(stash);
}

void stash_tell(const StashTally *tally, void (*warn)(const char *line)) {
    if (tally->put_back.count)
        warn(path_format("saves ran again on the way back to the kept step; heeler undid that for %.2000s%s",
                         tally->put_back.first.text, tally->put_back.count > 1 ? " and others" : "")
                 .text);
    if (tally->aside.count)
        warn(path_format("heeler had to choose between two versions of a file that the script changed on its "
                         "way back to the kept step; the other one is %.2000s%s",
                         tally->aside.first.text, tally->aside.count > 1 ? ", with more in that tree" : "")
                 .text);
    if (tally->failure)
        warn(path_format("cannot put back all earlier saves (%s); they are in %.2000s",
                         strerror(-tally->failure), tally->stuck.text)
                 .text);
}
