/* Preloaded, acts as a stalled network mount: while the link $STALL exists, a call waits if its file's path
 * starts with the link's target. Each wait adds the call's name to the file "stalled". */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void wait_for_mount(const char *call, const char *path) {
    const char *flag = getenv("STALL");
    char mount[PATH_MAX] = "";
    char target[PATH_MAX] = "";
    if (!flag || readlink(flag, mount, sizeof mount - 1) <= 0)
        return;
    if (strncmp(path, "/proc/self/", strlen("/proc/self/")) == 0 &&
        readlink(path, target, sizeof target - 1) > 0)
        path = target;
    if (strncmp(path, mount, strlen(mount)) != 0)
        return;
    long log = syscall(SYS_openat, AT_FDCWD, "stalled", O_WRONLY | O_CREAT | O_APPEND, 0666);
    syscall(SYS_write, log, call, strlen(call));
    close((int)log);
    while (readlink(flag, mount, sizeof mount - 1) > 0)
        usleep(50000);
}

static int open_at(int directory, const char *path, int flags, va_list rest) {
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    wait_for_mount("open\n", path);
    return (int)syscall(SYS_openat, directory, path, flags, mode);
}

int open(const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    int fd = open_at(AT_FDCWD, file, oflag, rest);
    va_end(rest);
    return fd;
}

int openat(int fd, const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    int opened = open_at(fd, file, oflag, rest);
    va_end(rest);
    return opened;
}

int open64(const char *file, int oflag, ...) __attribute__((alias("open")));
int openat64(int fd, const char *file, int oflag, ...) __attribute__((alias("openat")));

ssize_t write(int fd, const void *buf, size_t n) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    wait_for_mount("write\n", path);
    return syscall(SYS_write, fd, buf, n);
}

int mkdir(const char *path, mode_t mode) {
    wait_for_mount("mkdir\n", path);
    return (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int execve(const char *path, char *const argv[], char *const envp[]) {
    wait_for_mount("exec\n", path);
    return (int)syscall(SYS_execve, path, argv, envp);
}
