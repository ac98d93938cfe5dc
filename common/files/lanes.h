/*
 * The inside of a transfer.
 *
 * The caller's thread only moves letters between the link and two lanes: one answers asks, the other runs the pulls.
 * A lane waits for nothing but its own inbox, the disk and the bandwidth cap, and posting a letter never waits.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/files/pull.h"
#include "common/files/transfer.h"
#include "common/list.h"
#include "common/map.h"

enum {
    PIECE = TRANSFER_WINDOW / PULL_ASKS_MAX,
    PULLS_AT_ONCE = 4,
    SLOW_REPLY_MS = 1000, /* the window shrinks while replies take longer */
    LANE_IDLE_S = 2,
    TOUCH_EVERY_MS = 1000, /* so that a sweep sees which trees are being served */
};

enum letter_kind { LETTER_MESSAGE, LETTER_DENIED_ASK, LETTER_PULL, LETTER_PULL_MANIFEST, LETTER_CANCEL, LETTER_PULLED };

struct letter {
    enum letter_kind kind;
    struct buf bytes;
    ms_t arrived_at;
    struct hash tree;
    struct err err; /* kind 0: none */
    TAILQ_ENTRY(letter) in_box;
};
TAILQ_HEAD(box, letter);

struct lane {
    struct transfer *transfer;
    void (*handle)(struct transfer *transfer, struct letter *letter);
    void (*rest)(struct transfer *transfer); /* before its thread ends */
    struct box inbox;
    pthread_cond_t wake;
    bool running, used;
    ms_t paced_until;
};

struct fetch {
    struct hash tree;
    struct pull *pull;
    TAILQ_ENTRY(fetch) in_turn;
};

struct transfer {
    struct cas *cas;
    int wake_fd;
    bool uncached;
    atomic_int users;
    atomic_bool closed;
    _Atomic int64_t limit;
    /* under the lock, as are the lanes' inboxes and `running` */
    pthread_mutex_t lock;
    struct box outbox, spare;
    struct lane serving, pulling;
    /* the caller's */
    struct transfer_hooks hooks;
    void *arg;
    struct map wanted; /* of struct hash */
    int asks_in, asks_out;
    /* the serving lane's: the trees last asked for, newest first */
    struct tree served[PULLS_AT_ONCE];
    ms_t touched_at;
    /* the pulling lane's */
    TAILQ_HEAD(, fetch) fetches;
    struct {
        struct fetch *fetch; /* NULL once it has ended */
        ms_t sent_at;
    } flights[PULL_ASKS_MAX];
    size_t flight_count, window, turn;
};

struct letter *letter_take(struct box *box);
struct letter *letter_new(struct transfer *transfer, enum letter_kind kind);
void letter_recycle(struct transfer *transfer, struct letter *letter);
void letter_to_caller(struct transfer *transfer, struct letter *letter);
/* Without a letter it only wakes the lane. */
void letter_to_lane(struct lane *lane, struct letter *letter);
void transfer_release(struct transfer *transfer);
void lane_pace(struct lane *lane, size_t bytes);
