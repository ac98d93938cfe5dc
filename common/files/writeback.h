/*
 * Sends a growing file to the disk while more of it is written, so that its final sync finds little to do. Starting the
 * writes is not enough for a disk with a large cache of its own, as virtual ones have, so a thread also syncs.
 *
 * The kernel reports a failed write only once. If that thread has seen it, a later sync will not, so the file is good
 * only when writeback_end() says so too.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Zeroed is new. It must not move in memory until it has ended. */
struct writeback {
    int64_t started, synced; /* up to these offsets */
    pthread_t thread;
    bool syncing, uncached;
    int fd, error;
};

/* The file has grown to `size`. With `uncached`, what is synced leaves the page cache. */
void writeback_advance(struct writeback *writeback, int fd, int64_t size, bool uncached);
/* Waits for the thread; call it before the file is closed. Returns -1 with errno set when a sync has failed. */
int writeback_end(struct writeback *writeback);
