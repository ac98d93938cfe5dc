/* Threads for blocking work. They start as they are needed, so that one slow job delays no other. */
#include "common/mem.h"
#include "common/thread.h"
#include "controller/controller.h"

enum { THREADS_MAX = 24, REMOTE_MAX = 12 };

struct job {
    void (*work)(void *arg), (*done)(void *arg);
    void *arg;
    bool remote;
    TAILQ_ENTRY(job) in_line;
};
TAILQ_HEAD(jobs, job);

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct jobs waiting, finished;
    size_t unfinished; /* waiting or at work */
    bool ending;
    pthread_t threads[THREADS_MAX];
    size_t thread_count;
    struct event *wake;
    /* the loop's alone */
    struct jobs held_back;
    size_t remote_count; /* held back or not */
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .changed = PTHREAD_COND_INITIALIZER,
    .waiting = TAILQ_HEAD_INITIALIZER(pool.waiting),
    .finished = TAILQ_HEAD_INITIALIZER(pool.finished),
    .held_back = TAILQ_HEAD_INITIALIZER(pool.held_back),
};

static void *serve(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    for (struct job *job; (job = TAILQ_FIRST(&pool.waiting)) || !pool.ending;) {
        if (!job) {
            pthread_cond_wait(&pool.changed, &pool.lock);
            continue;
        }
        TAILQ_REMOVE(&pool.waiting, job, in_line);
        pthread_mutex_unlock(&pool.lock);
        job->work(job->arg);
        pthread_mutex_lock(&pool.lock);
        pool.unfinished--;
        TAILQ_INSERT_TAIL(&pool.finished, job, in_line);
        event_active(pool.wake, EV_READ, 0);
    }
    pthread_mutex_unlock(&pool.lock);
    return NULL;
}

static void start(struct job *job);

static void pass_on_turn(void)
{
    struct job *job = TAILQ_FIRST(&pool.held_back);
    pool.remote_count--;
    if (!job)
        return;
    TAILQ_REMOVE(&pool.held_back, job, in_line);
    start(job);
}

static void report_finished(evutil_socket_t fd, short what, void *unused)
{
    struct jobs finished = TAILQ_HEAD_INITIALIZER(finished);
    pthread_mutex_lock(&pool.lock);
    TAILQ_CONCAT(&finished, &pool.finished, in_line);
    pthread_mutex_unlock(&pool.lock);
    struct job *job, *next;
    TAILQ_FOREACH_SAFE(job, &finished, in_line, next) {
        if (job->remote)
            pass_on_turn();
        if (job->done)
            job->done(job->arg);
        free(job);
    }
}

static void add_thread(void)
{
    if (thread_start(&pool.threads[pool.thread_count], serve, NULL) == 0)
        pool.thread_count++;
    ensure(pool.thread_count > 0);
}

static void start(struct job *job)
{
    if (!pool.wake)
        pool.wake = event_new(controller.base, -1, 0, report_finished, NULL);
    pthread_mutex_lock(&pool.lock);
    TAILQ_INSERT_TAIL(&pool.waiting, job, in_line);
    if (++pool.unfinished > pool.thread_count && pool.thread_count < THREADS_MAX)
        add_thread();
    pthread_cond_signal(&pool.changed);
    pthread_mutex_unlock(&pool.lock);
}

void worker_run(void (*work)(void *arg), void (*done)(void *arg), void *arg)
{
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){ work, done, arg };
    start(job);
}

void worker_run_remote(void (*work)(void *arg), void (*done)(void *arg), void *arg)
{
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){ work, done, arg, .remote = true };
    if (++pool.remote_count > REMOTE_MAX)
        TAILQ_INSERT_TAIL(&pool.held_back, job, in_line);
    else
        start(job);
}

void worker_finish(void)
{
    while (pool.thread_count) {
        pthread_mutex_lock(&pool.lock);
        pool.ending = true;
        pthread_cond_broadcast(&pool.changed);
        pthread_mutex_unlock(&pool.lock);
        while (pool.thread_count)
            pthread_join(pool.threads[--pool.thread_count], NULL);
        pool.ending = false;
        report_finished(-1, 0, NULL);
    }
    if (pool.wake)
        event_free(steal(pool.wake));
}
