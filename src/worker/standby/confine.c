#include "worker/standby/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/cleanup.h"

#define LONGEST_WAIT (30 * SECOND)

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ANSWER(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(action)
#define ALLOW(call) ANSWER(call, SECCOMP_RET_ALLOW)
/* Allows the call if the test of that argument gives `outcome`. */
#define ALLOW_IF(call, argument, test, value, outcome)                           \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 4), LOAD(args[argument]), \
        BPF_JUMP(BPF_JMP | (test) | BPF_K, value, !(outcome), outcome), RETURN(SECCOMP_RET_ALLOW), LOAD(nr)

static void leave(int signal) {
    (void)signal;
    _exit(0);
}

static int end_after(clockid_t clock, Nanos time) {
    int timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (syscall(SYS_timer_create, clock, &event, &timer) < 0)
        return -1;
    return (int)syscall(SYS_timer_settime, timer, 0,
                        &(struct itimerspec){.it_value = {time / SECOND, time % SECOND}}, NULL);
}

int confine_to_reading(int channel, Nanos cpu_time) {
    /* clang-format off */
    struct sock_filter rules[] = {
        LOAD(nr),
        ALLOW(pread64), ALLOW(lseek), ALLOW(close), ALLOW(getdents64),
        ALLOW(fstat), ALLOW(newfstatat), ALLOW(statx), ALLOW(statfs), ALLOW(readlinkat), ALLOW(faccessat),
        ALLOW(getcwd), ALLOW(chdir), ALLOW(umask), ALLOW(epoll_create1),
        ALLOW(brk), ALLOW(mmap), ALLOW(mremap), ALLOW(munmap), ALLOW(mprotect), ALLOW(madvise),
        ALLOW(getpid), ALLOW(getppid), ALLOW(gettid), ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid),
        ALLOW(getegid), ALLOW(uname), ALLOW(sysinfo), ALLOW(getrusage), ALLOW(getrandom),
        ALLOW(clock_gettime), ALLOW(clock_getres), ALLOW(sched_getaffinity),
        ALLOW(sched_getscheduler), ALLOW(getpriority),
        ALLOW(rt_sigprocmask), ALLOW(sigaltstack), ALLOW(exit_group),
#ifdef SYS_stat
        ALLOW(stat), ALLOW(lstat), ALLOW(access), ALLOW(readlink),
#endif
        ANSWER(ioctl, SECCOMP_RET_ERRNO | ENOTTY),
        /* urllib3 binds a socket as it is imported, to see whether there is IPv6. */
        ALLOW_IF(socket, 0, BPF_JEQ, AF_INET6, 1), ANSWER(bind, SECCOMP_RET_ERRNO | 0),
        ALLOW_IF(read, 0, BPF_JEQ, STDIN_FILENO, 0),
        ALLOW_IF(openat, 2, BPF_JSET, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0),
        ALLOW_IF(write, 0, BPF_JGT, STDERR_FILENO, 0),
        ALLOW_IF(write, 0, BPF_JEQ, (unsigned)channel, 1),
        ALLOW_IF(fcntl, 1, BPF_JGT, F_GETFL, 0), /* no locks or leases */
        ALLOW_IF(fcntl, 1, BPF_JEQ, F_DUPFD_CLOEXEC, 1),
        ALLOW_IF(futex, 1, BPF_JEQ, FUTEX_WAKE_PRIVATE, 1), /* no waiting */
        ALLOW_IF(rt_sigaction, 0, BPF_JEQ, SIGSYS, 0),
        ALLOW_IF(prlimit64, 0, BPF_JEQ, 0, 1),
        ALLOW_IF(sched_setaffinity, 0, BPF_JEQ, 0, 1),
        RETURN(SECCOMP_RET_TRAP),
    };
    /* clang-format on */
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    /* The C library blocks SIGSYS as it starts a thread or a process, and the trap then dumps core. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || end_after(CLOCK_PROCESS_CPUTIME_ID, cpu_time) < 0 ||
        end_after(CLOCK_MONOTONIC, LONGEST_WAIT) < 0 || signal(SIGSYS, leave) == SIG_ERR ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
        return -errno;
    return 0;
}
