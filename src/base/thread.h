/* Threads for work that may block. */
#pragma once

#include <pthread.h>

/* Starts a thread with a small stack and every signal blocked, so that signals reach the program's own
 * threads. With `thread` NULL it is detached. Allocates nothing through xmalloc, so libheeler uses it too. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
