/* A rank that leaves a swarm and fails. Each member of the swarm is deaf to SIGTERM, has its own session, and
 * forks whenever one of a fixed number of places is free. All give up after two minutes. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PLACES 48

static pthread_mutex_t *places;

/* A robust mutex comes free when its holder is killed. */
static bool take(pthread_mutex_t *place) {
    int result = pthread_mutex_trylock(place);
    return result == 0 || (result == EOWNERDEAD && pthread_mutex_consistent(place) == 0);
}

static void live(time_t end) {
    for (int i = getpid(); time(NULL) < end; i++) {
        pthread_mutex_t *place = &places[i % PLACES];
        if (!take(place)) {
            usleep(200);
            continue;
        }
        pthread_mutex_unlock(place);
        if (fork() == 0 && (!take(place) || setsid() < 0))
            _exit(0);
    }
}

int main(void) {
    places = mmap(NULL, PLACES * sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                  -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    for (int i = 0; i < PLACES; i++)
        pthread_mutex_init(&places[i], &attributes);
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGCHLD, SIG_IGN);
    if (fork() == 0)
        live(time(NULL) + 120);
    else
        usleep(200000);
    return 3;
}
