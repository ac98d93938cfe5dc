#include "common/files/lanes.h"

#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/mem.h"
#include "common/thread.h"

struct letter *letter_take(struct box *box)
{
    struct letter *letter = TAILQ_FIRST(box);
    if (letter)
        TAILQ_REMOVE(box, letter, in_box);
    return letter;
}

static void empty_box(struct box *box)
{
    for (struct letter *letter; (letter = letter_take(box));) {
        buf_free(&letter->bytes);
        free(letter);
    }
}

struct letter *letter_new(struct transfer *transfer, enum letter_kind kind)
{
    pthread_mutex_lock(&transfer->lock);
    struct letter *letter = letter_take(&transfer->spare);
    pthread_mutex_unlock(&transfer->lock);
    letter = letter ? letter : xcalloc(1, sizeof *letter);
    letter->kind = kind;
    letter->bytes.len = 0;
    letter->err.kind = 0;
    return letter;
}

void letter_recycle(struct transfer *transfer, struct letter *letter)
{
    pthread_mutex_lock(&transfer->lock);
    TAILQ_INSERT_HEAD(&transfer->spare, letter, in_box);
    pthread_mutex_unlock(&transfer->lock);
}

void letter_to_caller(struct transfer *transfer, struct letter *letter)
{
    pthread_mutex_lock(&transfer->lock);
    TAILQ_INSERT_TAIL(&transfer->outbox, letter, in_box);
    pthread_mutex_unlock(&transfer->lock);
    eventfd_write(transfer->wake_fd, 1);
}

void transfer_release(struct transfer *transfer)
{
    if (--transfer->users)
        return;
    empty_box(&transfer->outbox);
    empty_box(&transfer->spare);
    empty_box(&transfer->serving.inbox);
    empty_box(&transfer->pulling.inbox);
    close(transfer->wake_fd);
    cas_close(transfer->cas);
    free(transfer);
}

/* NULL once the lane has had nothing to do for a while, or the transfer is closed. */
static struct letter *await_letter(struct lane *lane)
{
    struct transfer *transfer = lane->transfer;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += LANE_IDLE_S;
    pthread_mutex_lock(&transfer->lock);
    for (int late = 0; !late && !transfer->closed && TAILQ_EMPTY(&lane->inbox);)
        late = pthread_cond_clockwait(&lane->wake, &transfer->lock, CLOCK_MONOTONIC, &until);
    struct letter *letter = transfer->closed ? NULL : letter_take(&lane->inbox);
    pthread_mutex_unlock(&transfer->lock);
    return letter;
}

static void *run_lane(void *arg)
{
    struct lane *lane = arg;
    struct transfer *transfer = lane->transfer;
    for (bool running = true; running;) {
        for (struct letter *letter; (letter = await_letter(lane)); letter_recycle(transfer, letter))
            lane->handle(transfer, letter);
        bool was_closed = transfer->closed;
        lane->rest(transfer);
        pthread_mutex_lock(&transfer->lock);
        running = lane->running = !was_closed && (transfer->closed || !TAILQ_EMPTY(&lane->inbox));
        empty_box(&transfer->spare);
        pthread_mutex_unlock(&transfer->lock);
    }
    transfer_release(transfer);
    return NULL;
}

static void start_lane(struct lane *lane)
{
    pthread_t thread;
    lane->running = lane->used = true;
    lane->transfer->users++;
    ensure(thread_start(&thread, run_lane, lane) == 0);
    pthread_detach(thread);
}

void letter_to_lane(struct lane *lane, struct letter *letter)
{
    pthread_mutex_lock(&lane->transfer->lock);
    if (letter)
        TAILQ_INSERT_TAIL(&lane->inbox, letter, in_box);
    if (!lane->running && (letter || lane->used))
        start_lane(lane);
    pthread_mutex_unlock(&lane->transfer->lock);
    pthread_cond_signal(&lane->wake);
}

void lane_pace(struct lane *lane, size_t bytes)
{
    int64_t limit = lane->transfer->limit;
    if (!limit)
        return;
    lane->paced_until = max64(lane->paced_until, clock_steady() - 100) + (int64_t)bytes * SECOND / limit;
    for (ms_t left; !lane->transfer->closed && (left = lane->paced_until - clock_steady()) > 0;)
        usleep((useconds_t)min64(left, 100) * 1000);
}
