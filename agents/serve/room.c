/* Decides when the cache is evicted: when the disk runs low, when a job needs room, and now and then. */
#include "agents/data/data.h"
#include "agents/job/order.h"
#include "agents/serve/serve.h"
#include "common/clock.h"
#include "common/mem.h"

#define LOOK_EVERY (3 * SECOND)
#define WHILE_LOW_EVERY (30 * SECOND) /* what fills the disk may not be ours */
#define TIDY_EVERY (2 * MINUTE)

struct waiter {
    int64_t bytes;
    void (*done)(void *arg);
    void *arg;
    TAILQ_ENTRY(waiter) link;
};
TAILQ_HEAD(waiters, waiter);

static struct waiters waiting = TAILQ_HEAD_INITIALIZER(waiting), served = TAILQ_HEAD_INITIALIZER(served);
static struct task evicting;
static struct timer looking;
static ms_t evicted_at;
static ms_t rest; /* between evictions that leave the disk low: what was too new to go soon is not */
static bool more_to_evict = true;
static char *engine_folder;

static void use(void *trees, const char *tree)
{
    if (tree)
        json_set_bool(trees, tree, true);
}

static json_t *run_eviction(void *arg)
{
    auto_json json_t *trees = json_object(), *images = json_object();
    struct eviction eviction = { trees, images, .engine_folder = engine_folder };
    const struct waiter *waiter;
    const struct held_job *job;
    TAILQ_FOREACH(waiter, &served, link)
        eviction.bytes = min64(NEVER, eviction.bytes + waiter->bytes);
    TAILQ_FOREACH(job, &held_jobs, link) {
        const json_t *report = json_object_get(job->status, "report");
        use(trees, json_get_text(report, "checkpoint"));
        use(trees, json_get_text(report, "outputs"));
        if (status_has_ended(job->status))
            continue;
        auto_json json_t *gathered = job_file_load(job->id, "gathered");
        const char *path;
        json_t *tree;
        json_object_foreach(gathered, path, tree)
            use(trees, json_string_value(tree));
        auto_json json_t *order = json_copy(job->order);
        /* The job has its own copy by now, and its next checkpoint may need the room. */
        if (text_equal(json_get_text(report, "phase"), "run"))
            json_object_del(order, "restore");
        order_each_tree(order, use, trees);
        use(images, json_get_text(job->order, "image"));
    }
    return evict(&eviction);
}

static bool is_low(void)
{
    return disk_is_low(".", 0) || disk_is_low(engine_folder, 0);
}

static void start_eviction(void);

static void on_evicted(void *arg, json_t *result)
{
    if (json_get_text(result, "engine_folder"))
        text_replace(&engine_folder, json_get_text(result, "engine_folder"));
    evicted_at = clock_steady();
    rest = is_low() ? clamp64(rest * 2, SECOND, WHILE_LOW_EVERY) : 0;
    facts_refresh();
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&served));) {
        TAILQ_REMOVE(&served, waiter, link);
        waiter->done(waiter->arg);
        free(waiter);
    }
    if (!TAILQ_EMPTY(&waiting))
        start_eviction();
}

static void start_eviction(void)
{
    if (evicting.pid || !TAILQ_EMPTY(&served))
        return;
    TAILQ_CONCAT(&served, &waiting, link);
    more_to_evict = false;
    task_start(&evicting, run_eviction, on_evicted, NULL);
}

void room_make(int64_t bytes, void (*done)(void *arg), void *arg)
{
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){ bytes, done, arg };
    TAILQ_INSERT_TAIL(&waiting, waiter, link);
    start_eviction();
}

static void look(void *arg)
{
    ms_t since = clock_steady() - evicted_at;
    bool untidy = more_to_evict || jobs_running() || since > DAY;
    if (is_low() ? more_to_evict || since >= rest : untidy && since > TIDY_EVERY)
        start_eviction();
    timer_after(&looking, LOOK_EVERY, look, NULL);
}

void room_watch(void)
{
    if (!timer_is_set(&looking))
        evicted_at = clock_steady();
    more_to_evict = true;
    rest = 0;
    look(NULL);
}
