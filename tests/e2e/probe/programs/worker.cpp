// A worker with no Python. Its threads block and spin in known places.
#include <alloca.h>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

namespace train {

int never_written[2];
volatile int sink;

struct Loader {
    // alloca makes the frame depend on the frame pointer, which the kernel does not tell.
    KEPT void read_shard(int size) {
        sink = (int)read(never_written[0], alloca(size), 1);
    }
};

inline __attribute__((always_inline)) void next_batch(int size) {
    Loader().read_shard(size);
    sink = 0;
}

KEPT void handler(int) {
    pause();
    sink = 0;
}

KEPT void *interrupted(void *) {
    static char own_stack[1 << 16];
    stack_t alternative = {own_stack, 0, sizeof own_stack};
    sigaltstack(&alternative, nullptr);
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &action, nullptr);
    raise(SIGUSR1);
    return nullptr;
}

KEPT void *impatient(void *) {
    epoll_event event;
    epoll_wait(epoll_create1(0), &event, 1, -1);
    abort(); // a debugger's stop would make the wait fail
}

KEPT void *spinning(void *) {
    for (timespec now;;)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

void start(const char *name, void *(*run)(void *)) {
    pthread_t thread;
    pthread_create(&thread, nullptr, run, nullptr);
    pthread_setname_np(thread, name);
}

} // namespace train

int main(int argc, char **) {
    if (pipe(train::never_written) != 0)
        return 1;
    train::start("interrupted", train::interrupted);
    train::start("impatient", train::impatient);
    if (argc > 1)
        train::start("spinning", train::spinning);
    puts("0");
    fflush(stdout);
    train::next_batch(argc * 100);
}
