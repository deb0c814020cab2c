#include "base/own_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "base/text.h"

#define START_BYTES ((size_t)1 << 20)
#define MOST_LINKS 40

int own_file_console(const char *path) {
    struct stat named, console;
    if (stat(path, &named) < 0)
        return -1;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &console) == 0 && console.st_dev == named.st_dev && console.st_ino == named.st_ino)
            return fd;
    return -1;
}

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Where the links lead, whether or not a file is there yet. NULL if they lead to an open descriptor. */
static char *follow_links(const char *path) {
    char *current = xstrdup(path);
    char target[PATH_MAX];
    for (ssize_t length, links = 0;
         links < MOST_LINKS && (length = readlink(current, target, sizeof target)) > 0; links++) {
        AUTO_FREE char *link = current;
        AUTO_FREE char *folder = xformat("%.*s.", folder_length(link), link);
        struct statfs mount;
        if (statfs(folder, &mount) == 0 && mount.f_type == PROC_SUPER_MAGIC)
            return NULL;
        current = xformat("%.*s%.*s", target[0] == '/' ? 0 : folder_length(link), link, (int)length, target);
    }
    return current;
}

/* The file to replace, or NULL for a stream. */
static char *find_target(const char *path) {
    struct stat status;
    if (stat(path, &status) == 0 &&
        (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode) || own_file_console(path) >= 0))
        return NULL;
    return follow_links(path);
}

bool own_file_is_stream(const char *path) {
    AUTO_FREE char *target = find_target(path);
    return !target;
}

static int check_target(const char *target, OwnFileTest *is_own) {
    struct stat status;
    if (lstat(target, &status) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : S_ISLNK(status.st_mode) ? -ELOOP : -EEXIST;
    AUTO_BUFFER Buffer start = {0};
    int result = file_read(target, START_BYTES, &start);
    if (result < 0 && result != -EFBIG)
        return result == -ENOENT ? 0 : result;
    return is_own(&start, result == 0) ? 0 : -EEXIST;
}

int own_file_check(const char *path, OwnFileTest *is_own) {
    AUTO_FREE char *target = find_target(path);
    return target ? check_target(target, is_own) : 0;
}

static int write_and_close(int fd, OwnFileWriter *writer, const void *content) {
    int result = writer(fd, content);
    /* NFS reports a full disk at close. */
    return close(fd) < 0 && result == 0 ? -errno : result;
}

static int append(const char *path, OwnFileWriter *writer, const void *content) {
    /* Opened again, a file would have a position of its own, and later output would land on the text. */
    int console = own_file_console(path);
    if (console >= 0)
        return writer(console, content);
    int fd = descriptor_open(AT_FDCWD, path, O_WRONLY | O_APPEND);
    return fd < 0 ? -errno : write_and_close(fd, writer, content);
}

int own_file_write_by(const char *path, OwnFileTest *is_own, OwnFileWriter *writer, const void *content) {
    AUTO_FREE char *target = find_target(path);
    if (!target)
        return append(path, writer, content);
    /* A pid alone could clash with another node's on a shared file system. */
    unsigned salt = 0;
    (void)!getrandom(&salt, sizeof salt, GRND_NONBLOCK);
    AUTO_FREE char *temporary = xformat("%.*s%.200s.%d-%x.tmp", folder_length(target), target,
                                        target + folder_length(target), getpid(), salt);
    int fd = descriptor_create_private(temporary);
    if (fd < 0)
        return -errno;
    int result = write_and_close(fd, writer, content);
    /* At the last moment, since the job may be writing there too. */
    if (result == 0)
        result = check_target(target, is_own);
    if (result == 0 && rename(temporary, target) < 0)
        result = -errno;
    if (result < 0)
        unlink(temporary);
    return result;
}

static int write_text(int fd, const void *content) {
    const Buffer *text = content;
    return fd_write_all(fd, text->data, text->length);
}

int own_file_write(const char *path, OwnFileTest *is_own, const Buffer *text) {
    return own_file_write_by(path, is_own, write_text, text);
}

void own_file_remove(const char *path, OwnFileTest *is_own) {
    AUTO_FREE char *target = find_target(path);
    if (target && check_target(target, is_own) == 0)
        unlink(target);
}

const char *own_file_problem(int result) {
    return result == -EEXIST ? "it holds something else, and heeler replaces only what it wrote itself"
                             : strerror(-result);
}
