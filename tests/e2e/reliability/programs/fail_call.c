/* fail_call N HEELER ARGUMENTS...: fails the Nth system call of all processes that run HEELER, counting
 * from 1. Waits for every descendant, and writes the number of calls and that of the failed one to the file
 * "calls". */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNSUPPORTED 77
#define LOADER_SIZE (256 << 10)

static const long CANNOT_FAIL[] = {
    SYS_brk,          SYS_clock_gettime,  SYS_close,   SYS_exit,   SYS_exit_group, SYS_futex,
    SYS_geteuid,      SYS_getpid,         SYS_getppid, SYS_getsid, SYS_gettid,     SYS_getuid,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_wait4,   SYS_waitid, SYS_rseq,       SYS_set_tid_address,
};
static const long MAKE_DESCRIPTORS[] = {SYS_openat,       SYS_socket,        SYS_socketpair,
                                        SYS_pipe2,        SYS_accept4,       SYS_eventfd2,
                                        SYS_memfd_create, SYS_epoll_create1, SYS_signalfd4};

static atomic_int listener = -1;
static atomic_long count;
static atomic_int failed_call = -1;

#define IS_AMONG(number, list) is_among(number, list, sizeof(list) / sizeof *(list))

static bool is_among(long number, const long *list, size_t length) {
    while (length-- > 0)
        if (list[length] == number)
            return true;
    return false;
}

static bool is_on_eventfd(const struct seccomp_notif *call) {
    if (call->data.nr != SYS_read && call->data.nr != SYS_write)
        return false;
    char link[64];
    char target[32] = "";
    (void)snprintf(link, sizeof link, "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    return readlink(link, target, sizeof target - 1) > 0 && strstr(target, "[eventfd]");
}

/* glibc's loader crashes on some failures of its own, before any of the program has run. */
static bool is_from_loader(const struct seccomp_notif *call) {
    char path[64];
    Elf64_auxv_t vector[64] = {0};
    (void)snprintf(path, sizeof path, "/proc/%u/auxv", call->pid);
    int fd = open(path, O_RDONLY);
    ssize_t length = read(fd, vector, sizeof vector);
    close(fd);
    for (ssize_t i = 0; i < length / (ssize_t)sizeof *vector; i++)
        if (vector[i].a_type == AT_BASE)
            return call->data.instruction_pointer - vector[i].a_un.a_val < LOADER_SIZE;
    return false;
}

static bool counts(const struct seccomp_notif *call, const struct stat *heeler) {
    char link[64];
    struct stat program;
    (void)snprintf(link, sizeof link, "/proc/%u/exe", call->pid);
    return !IS_AMONG(call->data.nr, CANNOT_FAIL) && stat(link, &program) == 0 &&
           program.st_ino == heeler->st_ino && !is_on_eventfd(call) && !is_from_loader(call);
}

static int error_for(long call) {
    return IS_AMONG(call, MAKE_DESCRIPTORS) ? ENFILE : call == SYS_write ? ENOSPC : ENOMEM;
}

/* The filter binds this thread and its children, and leaves the main thread free to answer for them. */
static void *run_filtered(void *arguments) {
    struct sock_filter ask = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                      &(struct sock_fprog){1, &ask});
    if (fd < 0)
        _exit(UNSUPPORTED);
    listener = (int)fd;
    pid_t child = fork();
    if (child == 0)
        _exit(execv(*(char **)arguments, arguments));
    int code = 0;
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;)
        if (pid == child)
            code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    FILE *file = fopen("calls", "w");
    if (!file || fprintf(file, "%ld %d\n", (long)count, (int)failed_call) < 0 || fclose(file) != 0)
        abort();
    _exit(code);
}

int main(int argc, char **argv) {
    struct stat heeler;
    pthread_t thread;
    if (argc < 3 || stat(argv[2], &heeler) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        pthread_create(&thread, NULL, run_filtered, argv + 2) != 0)
        abort();
    while (listener < 0)
        usleep(100);
    for (long chosen = strtol(argv[1], NULL, 10);;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue;
        struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (counts(&call, &heeler) && ++count == chosen) {
            failed_call = call.data.nr;
            answer = (struct seccomp_notif_resp){.id = call.id, .error = -error_for(call.data.nr)};
        }
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer) < 0 && errno == EINVAL)
            _exit(UNSUPPORTED);
    }
}
