#pragma once

#include <pthread.h>

/* As pthread_create(), with all signals blocked in the new thread: they belong to the program's loop. */
int thread_start(pthread_t *thread, void *(*run)(void *arg), void *arg);
