#include "node/proc/ending.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434 /* the same on every architecture */
#endif

#define PIDFD_OF_THREAD O_EXCL

/* The first version of the kernel's struct pidfd_info. */
typedef struct {
    uint64_t mask;
    uint64_t cgroup;
    uint32_t ids[11];
    int32_t exit_code;
} PidInfo;

#define GET_PID_INFO _IOWR(0xFF, 11, PidInfo)
#define PID_INFO_EXIT 8

enum {
    STATE_FIELD = 3,
    EXIT_CODE_FIELD = 52,
    STAT_LIMIT = 4096
};

int ending_open(const ProcessInfo *process) {
    AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_open, process->pid, 0);
    if (fd < 0)
        return -errno;
    return process_is_running(process) ? fd_take(&fd) : -ESRCH;
}

static int status_in_proc(const ProcessInfo *process) {
    AUTO_FREE char *path = xformat("/proc/%d/stat", process->pid);
    AUTO_BUFFER Buffer stat = {0};
    ProcessInfo now = {0};
    if (file_read(path, STAT_LIMIT, &stat) < 0 || process_read(process->pid, &now) < 0 ||
        now.start_time != process->start_time)
        return STATUS_UNKNOWN;
    const char *field = strrchr(buffer_text(&stat), ')');
    for (int number = STATE_FIELD; field && number <= EXIT_CODE_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? (int)strtol(field, NULL, 10) & UINT16_MAX : STATUS_UNKNOWN;
}

int ending_status(const ProcessInfo *process, int fd) {
    int status = status_in_proc(process);
    PidInfo info = {.mask = PID_INFO_EXIT};
    if (status == STATUS_UNKNOWN && fd >= 0 && ioctl(fd, GET_PID_INFO, &info) == 0 &&
        info.mask & PID_INFO_EXIT)
        return info.exit_code;
    return status;
}

int ending_open_threads(pid_t child, int *fds, int most) {
    AUTO_FREE char *path = xformat("/proc/%d/task", child);
    DIR *threads = opendir(path);
    if (!threads)
        return -errno;
    int count = 0;
    int failure = 0;
    for (const struct dirent *entry; count < most && !failure && (entry = readdir(threads));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid <= 0 || tid == child)
            continue;
        int fd = (int)syscall(SYS_pidfd_open, tid, PIDFD_OF_THREAD);
        if (fd >= 0)
            fds[count++] = fd;
        else if (errno != ESRCH)
            failure = -errno;
    }
    closedir(threads);
    return count ? count : failure;
}

/* That field also shows the signal at which a process has stopped, but none stops at this one. */
bool ending_is_by_sigkill(pid_t child) {
    ProcessInfo process = {0};
    return process_read(child, &process) == 0 && status_in_proc(&process) == SIGKILL;
}
