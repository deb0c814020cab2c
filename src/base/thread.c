#include "base/thread.h"

#include <errno.h>
#include <signal.h>

#define STACK_SIZE ((size_t)1 << 20)

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t started;
    int failure = pthread_create(&started, &attributes, run, argument);
    if (failure == EINVAL) /* the program's thread-local data does not fit in the small stack */
        failure = pthread_create(&started, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);

    if (failure)
        return -failure;
    if (thread)
        *thread = started;
    else
        pthread_detach(started);
    return 0;
}
