/* Notices any disturbance: a signal that is lost, or a wait that fails. Ends with 0 on SIGTERM. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static volatile sig_atomic_t received;

static void on_signal(int number) {
    if (number == SIGTERM)
        _exit(0);
    received = 1;
}

static void *signal_self(void *unused) {
    /* If this thread took the SIGTERM that has woken the main one, that one's wait would fail. */
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    do {
        received = 0;
        raise(SIGUSR1);
    } while (received);
    fputs("a signal was lost\n", stderr);
    exit(1);
    return unused;
}

int main(void) {
    signal(SIGUSR1, on_signal);
    signal(SIGTERM, on_signal);
    pthread_t thread;
    pthread_create(&thread, NULL, signal_self, NULL);
    pthread_setname_np(thread, "signalled");
    puts("0");
    fflush(stdout);

    int poller = epoll_create1(0);
    struct epoll_event event;
    while (epoll_pwait(poller, &event, 1, 1, NULL) == 0)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    perror("epoll_pwait");
    return 1;
}
