#include "page/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>

/* Each level takes a path's room on the stack of a thread that is the script's. */
#define DEEPEST_WALK 32
#define COPY_CHUNK ((size_t)1 << 30)
#define COMPARED_CHUNK ((size_t)1 << 18)

Path path_format(const char *format, ...) {
    Path path;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

Path path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash > path ? path_format("%.*s", (int)(slash - path), path) : path_format("/");
}

bool path_is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return length && strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

Path path_resolve(const char *path) {
    Path whole = path_format("%s%s", *path == '/' ? "" : "./", path), real;
    for (size_t length = strlen(whole.text); length > 1 && whole.text[length - 1] == '/';)
        whole.text[--length] = '\0';
    for (char *slash = strrchr(whole.text, '/'); slash;
         slash = memrchr(whole.text, '/', (size_t)(slash - whole.text))) {
        if (strcmp(slash, "/.") == 0 || strcmp(slash, "/..") == 0)
            return realpath(whole.text, real.text) ? real : (Path){0};
        if (realpath(path_format("%.*s/", (int)(slash - whole.text), whole.text).text, real.text))
            return path_format("%s%s", real.text[1] ? real.text : "", slash);
    }
    return (Path){0};
}

static bool walk(const char *path, TreeVisitor *visit, void *context, int depth) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return false;
    DIR *folder = S_ISDIR(status.st_mode) && depth < DEEPEST_WALK ? opendir(path) : NULL;
    bool is_over = false;
    for (const struct dirent *entry; folder && !is_over && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            is_over = walk(path_format("%s/%s", path, entry->d_name).text, visit, context, depth + 1);
    if (folder)
        closedir(folder);
    return is_over || visit(path, &status, context);
}

bool tree_walk(const char *path, TreeVisitor *visit, void *context) {
    return walk(path, visit, context, 0);
}

static bool remove_one(const char *path, const struct stat *status, void *context) {
    (void)status;
    (void)context;
    (void)remove(path);
    return false;
}

void tree_remove(const char *path) {
    tree_walk(path, remove_one, NULL);
}

static int open_to_read(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

bool tree_are_alike(const char *one, const char *other) {
    struct stat a, b;
    if (lstat(one, &a) < 0 || lstat(other, &b) < 0 || !S_ISREG(a.st_mode) || !S_ISREG(b.st_mode) ||
        a.st_size != b.st_size)
        return false;
    AUTO_CLOSE int first = open_to_read(one), second = open_to_read(other);
    AUTO_FREE char *bytes = malloc(2 * COMPARED_CHUNK);
    for (ssize_t count; bytes && (count = read(first, bytes, COMPARED_CHUNK)) >= 0;) {
        char *others = bytes + COMPARED_CHUNK;
        if (read(second, others, COMPARED_CHUNK) != count || memcmp(bytes, others, (size_t)count) != 0)
            return false;
        if (count == 0)
            return true;
    }
    return false;
}

void tree_give_rights(int fd, const struct stat *model) {
    if (fchown(fd, model->st_uid, model->st_gid) < 0)
        (void)!fchown(fd, (uid_t)-1, model->st_gid);
    (void)fchmod(fd, model->st_mode & ACCESSPERMS);
}

static int copy_file(const char *from, const char *to) {
    struct stat status;
    AUTO_CLOSE int source = open_to_read(from);
    if (source < 0 || fstat(source, &status) < 0)
        return -errno;
    AUTO_CLOSE int target = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & ACCESSPERMS);
    if (target < 0)
        return -errno;
    for (ssize_t count; (count = sendfile(target, source, NULL, COPY_CHUNK)) != 0;)
        if (count < 0 && errno != EINTR)
            return -errno;
    tree_give_rights(target, &status);
    (void)futimens(target, (struct timespec[]){status.st_atim, status.st_mtim});
    return close(fd_take(&target)) < 0 ? -errno : 0;
}

static int copy_whole(const char *from, const char *to) {
    Path part = path_format("%s.heeler-part", to);
    int result = copy_file(from, part.text);
    if (result == 0 && rename(part.text, to) < 0)
        result = -errno;
    if (result < 0 && result != -EEXIST)
        unlink(part.text);
    return result;
}

void tree_unshare(const char *path) {
    (void)copy_whole(path, path);
}

int tree_duplicate(const char *from, const char *to) {
    Path target = {0};
    if (linkat(AT_FDCWD, from, AT_FDCWD, to, 0) == 0)
        return 0;
    if (errno == EEXIST || errno == ENOENT)
        return -errno;
    if (readlink(from, target.text, sizeof target.text - 1) > 0)
        return symlink(target.text, to) < 0 ? -errno : 0;
    return copy_whole(from, to);
}
