#include "probe/halt.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/cleanup.h"

#ifdef __x86_64__

#define KERNEL_ERESTARTNOHAND 514

static void convert(const struct user_regs_struct *raw, Registers *registers) {
    const uint64_t ordered[] = {raw->rax, raw->rdx, raw->rcx, raw->rbx, raw->rsi, raw->rdi,
                                raw->rbp, raw->rsp, raw->r8,  raw->r9,  raw->r10, raw->r11,
                                raw->r12, raw->r13, raw->r14, raw->r15, raw->rip};
    *registers = (Registers){.program_counter = raw->rip};
    for (unsigned i = 0; i < COUNT_OF(ordered); i++)
        registers_set(registers, i, ordered[i]);
}

/* A few calls, such as epoll_wait, fail with EINTR after any stop. If the thread had just entered one, this
 * has the kernel start it again, unless a signal's handler is due. */
static void hide_interruption(pid_t tid, struct user_regs_struct *raw) {
    if ((int64_t)raw->orig_rax < 0 || raw->orig_rax == SYS_close || (int64_t)raw->rax != -EINTR)
        return;
    raw->rax = (uint64_t)-KERNEL_ERESTARTNOHAND;
    ptrace(PTRACE_SETREGSET, tid, (void *)NT_PRSTATUS, &(struct iovec){raw, sizeof *raw});
}

#else

static void convert(const struct user_regs_struct *raw, Registers *registers) {
    *registers = (Registers){.program_counter = raw->pc};
    for (unsigned i = 0; i < COUNT_OF(raw->regs); i++)
        registers_set(registers, i, raw->regs[i]);
    registers_set(registers, STACK_POINTER, raw->sp);
}

static void hide_interruption(pid_t tid __attribute__((unused)),
                              struct user_regs_struct *raw __attribute__((unused))) {
}

#endif

int halt_begin(Halt *halt, pid_t pid, pid_t tid, Registers *registers) {
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0)
        return -errno;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    /* With WNOWAIT a signal that the thread stopped for stays with it, so it is delivered even if the probe
     * dies. */
    siginfo_t event = {0};
    while (waitid(P_PID, (id_t)tid, &event, WSTOPPED | WEXITED | WNOWAIT | __WALL) < 0 && errno == EINTR)
        continue;
    if (event.si_code != CLD_TRAPPED) {
        if (tid != pid) /* it has ended, and would hold up its process until its tracer collects it */
            waitid(P_PID, (id_t)tid, &event, WEXITED | WNOHANG | __WALL);
        return -ESRCH;
    }
    *halt = (Halt){.tid = tid, .signal = event.si_status >> 8 ? 0 : event.si_status};

    struct user_regs_struct raw;
    struct iovec room = {&raw, sizeof raw};
    if (ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &room) < 0 || room.iov_len != sizeof raw) {
        halt_end(halt);
        return -ENOTSUP;
    }
    if (event.si_status == (SIGTRAP | PTRACE_EVENT_STOP << 8))
        hide_interruption(tid, &raw);
    convert(&raw, registers);
    return 0;
}

void halt_end(const Halt *halt) {
    ptrace(PTRACE_DETACH, halt->tid, NULL, (void *)(intptr_t)halt->signal);
}
