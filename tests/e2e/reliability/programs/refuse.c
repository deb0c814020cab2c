/* refuse ERRNO CALL,... PROGRAM ARGUMENTS...: runs the program under a filter that fails those calls. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) {#name, SYS_##name}

static const struct {
    const char *name;
    unsigned number;
} CALLS[] = {CALL(clone3),       CALL(close_range), CALL(getrandom),         CALL(kill),
             CALL(memfd_create), CALL(pidfd_open),  CALL(pidfd_send_signal), CALL(process_vm_readv),
             CALL(ptrace)};

static void refuse(unsigned call, unsigned code) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | code),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){sizeof rules / sizeof *rules, rules}) < 0)
        abort();
}

static unsigned number_of(const char *name) {
    for (size_t i = 0; i < sizeof CALLS / sizeof *CALLS; i++)
        if (strcmp(CALLS[i].name, name) == 0)
            return CALLS[i].number;
    abort();
}

int main(int argc, char **argv) {
    if (argc < 4 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        abort();
    for (const char *name; (name = strsep(&argv[2], ","));)
        refuse(number_of(name), (unsigned)strtoul(argv[1], NULL, 10));
    return execvp(argv[3], argv + 3);
}
