#include "proc/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/descriptors.h"
#include "base/file.h"

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424 /* the same on every architecture; Linux 5.1 */
#endif

#define PF_EXITING 0x4
#define MAX_PROCESSES (1 << 22) /* the kernel's own limit */

/* Positions in /proc/PID/stat, as proc(5) counts them. */
enum {
    PARENT = 4,
    GROUP,
    SESSION,
    FLAGS = 9,
    USER_TIME = 14,
    SYSTEM_TIME,
    THREAD_COUNT = 20,
    START_TIME = 22
};

static int parse_stat(char *text, ProcessInfo *info) {
    char *name = strchr(text, '(');
    char *name_end = strrchr(text, ')');
    if (!name || !name_end || name_end < name || strlen(name_end) < 4)
        return -ESRCH;
    uint64_t field[START_TIME + 1];
    char *at = name_end + 3;
    for (int i = PARENT; i <= START_TIME; i++)
        field[i] = strtoull(at, &at, 10);
    *info = (ProcessInfo){
        .pid = (pid_t)strtol(text, NULL, 10),
        .parent = (pid_t)field[PARENT],
        .group = (pid_t)field[GROUP],
        .session = (pid_t)field[SESSION],
        .state = name_end[2],
        .exiting = field[FLAGS] & PF_EXITING,
        .thread_count = (int)field[THREAD_COUNT],
        .cpu_ticks = field[USER_TIME] + field[SYSTEM_TIME],
        .start_time = field[START_TIME],
    };
    (void)snprintf(info->name, sizeof info->name, "%.*s", (int)(name_end - name - 1), name + 1);
    return 0;
}

static int gone_or_errno(void) {
    return errno == ENOENT ? -ESRCH : -errno;
}

static int read_stat(int directory, const char *path, ProcessInfo *info) {
    AUTO_CLOSE int fd = descriptor_open(directory, path, O_RDONLY);
    char text[1024];
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (length < 0)
        return gone_or_errno();
    text[length] = '\0';
    return parse_stat(text, info);
}

int process_read(pid_t pid, ProcessInfo *info) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/stat", pid);
    return read_stat(AT_FDCWD, path, info);
}

int process_read_thread(pid_t pid, pid_t tid, ProcessInfo *info) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, tid);
    return read_stat(AT_FDCWD, path, info);
}

bool process_is_running(const ProcessInfo *process) {
    ProcessInfo now = {0};
    int result = process_read(process->pid, &now);
    return result < 0 ? result != -ESRCH : now.start_time == process->start_time && !process_is_zombie(&now);
}

int process_signal(const ProcessInfo *process, int signal) {
    /* Our own child keeps its pid until we reap it. */
    siginfo_t unused;
    if (waitid(P_PID, (id_t)process->pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0)
        return kill(process->pid, signal) < 0 ? -errno : 0;

    /* An open /proc/PID stays with the process that it was opened on, and serves as a pidfd. */
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d", process->pid);
    AUTO_CLOSE int directory = descriptor_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    ProcessInfo now = {0};
    int result = directory < 0 ? gone_or_errno() : read_stat(directory, "stat", &now);
    if (result < 0)
        return result;
    if (now.start_time != process->start_time)
        return -ESRCH;
    if (syscall(SYS_pidfd_send_signal, directory, signal, NULL, 0) == 0)
        return 0;
    /* An old kernel or a seccomp filter. For the wrong process to be hit, the pids would have to wrap around
     * in the instant since the check above. */
    if (errno == ESRCH || kill(process->pid, signal) < 0)
        return -errno;
    return 0;
}

void process_list_add(ProcessList *list, const ProcessInfo *process) {
    list->items = xgrow(list->items, &list->capacity, list->count + 1, sizeof *list->items);
    list->items[list->count++] = *process;
}

bool process_list_has(const ProcessList *list, pid_t pid) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].pid == pid)
            return true;
    return false;
}

void process_list_release(ProcessList *list) {
    free(list->items);
    *list = (ProcessList){0};
}

static void close_directory(DIR **directory) {
    if (*directory)
        closedir(*directory);
}

static DIR *open_directory(const char *path) {
    AUTO_CLOSE int fd = descriptor_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (directory)
        fd_take(&fd);
    return directory;
}

/* Returns 0 at the end, or a negative errno: a list that was cut short must not pass for a whole one. */
static pid_t next_number(DIR *directory) {
    errno = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            return (pid_t)strtol(entry->d_name, NULL, 10);
    return gone_or_errno();
}

/* The children files need CONFIG_PROC_CHILDREN. Without them, every process on the host is read. */
static bool kernel_lists_children(void) {
    return access("/proc/thread-self/children", F_OK) == 0;
}

static int list_every_process(ProcessList *list) {
    AUTO(close_directory) DIR *directory = open_directory("/proc");
    if (!directory)
        return -errno;
    pid_t pid;
    int failure = 0;
    while ((pid = next_number(directory)) > 0) {
        ProcessInfo info;
        int result = process_read(pid, &info);
        if (result == 0)
            process_list_add(list, &info);
        else if (result != -ESRCH && result != -EPERM && result != -EACCES) /* hidepid refuses others' */
            failure = result;
    }
    return MIN(pid, failure);
}

static int visit_listed_children(pid_t parent, ChildVisitor *visit, void *context) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task", parent);
    AUTO(close_directory) DIR *tasks = open_directory(path);
    if (!tasks)
        return gone_or_errno();
    pid_t tid;
    while ((tid = next_number(tasks)) > 0) {
        (void)snprintf(path, sizeof path, "/proc/%d/task/%d/children", parent, tid);
        AUTO_BUFFER Buffer text = {0};
        int result = file_read(path, (size_t)MAX_PROCESSES * 8, &text);
        if (result < 0 && result != -ENOENT && result != -ESRCH)
            return result;
        char *at = text.data;
        for (pid_t child; at && (child = (pid_t)strtol(at, &at, 10)) > 0;)
            if (!visit(context, child))
                return 0;
    }
    return tid;
}

int process_visit_children(pid_t parent, ChildVisitor *visit, void *context) {
    if (kernel_lists_children())
        return visit_listed_children(parent, visit, context);
    AUTO(process_list_release) ProcessList all = {0};
    int result = list_every_process(&all);
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].parent == parent && !visit(context, all.items[i].pid))
            break;
    return result;
}

typedef struct {
    ProcessList *list;
    ProcessInfo parent;
} Descent;

static bool add_child(void *context, pid_t pid) {
    Descent *descent = context;
    ProcessInfo child = {0};
    if (process_read(pid, &child) == 0 && child.parent == descent->parent.pid)
        process_list_add(descent->list, &child);
    return descent->list->count < MAX_PROCESSES;
}

/* If the parent's pid has passed to a stranger, the children that were found are the stranger's. */
static bool is_still_there(const ProcessInfo *process) {
    ProcessInfo now = {0};
    return process_read(process->pid, &now) == 0 && now.start_time == process->start_time;
}

int process_list_add_descendants(ProcessList *list) {
    AUTO(process_list_release) ProcessList all = {0};
    bool listed = kernel_lists_children();
    int failure = listed ? 0 : list_every_process(&all);
    for (size_t i = 0; i < list->count; i++) {
        Descent descent = {.list = list, .parent = list->items[i]};
        size_t count_before = list->count;
        int result = listed ? visit_listed_children(descent.parent.pid, add_child, &descent) : 0;
        for (size_t j = 0; j < all.count; j++)
            if (all.items[j].parent == descent.parent.pid)
                add_child(&descent, all.items[j].pid);
        if (list->count > count_before && !is_still_there(&descent.parent))
            list->count = count_before;
        if (result < 0 && result != -ESRCH)
            failure = result;
    }
    return failure;
}

int process_list_tree(pid_t root, ProcessList *list) {
    ProcessInfo info = {0};
    int result = process_read(root, &info);
    if (result < 0)
        return result;
    process_list_add(list, &info);
    return process_list_add_descendants(list);
}
