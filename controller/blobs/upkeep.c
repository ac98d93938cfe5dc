/*
 * A round lists the trees in use, from the model and the pins first and then from the database, and hands the list to a
 * worker. A tree that comes into use later has been touched since the round began, and is kept for that.
 */
#include "controller/blobs/upkeep.h"

#include "common/clock.h"
#include "common/fs.h"
#include "common/log.h"
#include "common/mem.h"
#include "controller/blobs/bucket.h"
#include "controller/blobs/peers.h"
#include "controller/controller.h"
#include "controller/store/files.h"
#include "controller/timer.h"

#define PINNED_FOR (6 * HOUR)
#define SETTLE (2 * SECOND)
enum { REST_FACTOR = 20 }; /* sweeping takes at most about one part in this many of the time */

struct round {
    struct cas *cas;
    char *root;
    const char *home;
    json_t *in_use, *expired; /* an object keyed by tree, and an array of run ids */
    ms_t began_at, expired_until;
    bool may_drop, must_sweep, recover;
    /* results */
    ms_t sweep_took;
    bool swept, left_some, failed;
    struct err err;
};

static struct {
    struct event *timer; /* NULL while stopped */
    json_t *pins;        /* tree: the steady time at which the pin ends */
    ms_t due, rest_until, swept_at, expired_until;
    struct round *round; /* under way */
    bool again, recovered, complained;
} upkeep;

static void schedule(ms_t delay)
{
    ms_t now = clock_steady(), due = max64(now + delay, upkeep.rest_until);
    if (!upkeep.timer || upkeep.round || due >= upkeep.due)
        return;
    upkeep.due = due;
    timer_after(upkeep.timer, due - now);
}

void upkeep_soon(void)
{
    upkeep.again = true;
    schedule(SETTLE);
}

void upkeep_pin_for(const char *tree, ms_t duration)
{
    json_set_int(upkeep.pins, tree, max64(json_get_int(upkeep.pins, tree), clock_steady() + duration));
}

void upkeep_pin(const char *tree)
{
    upkeep_pin_for(tree, PINNED_FOR);
}

void upkeep_unpin(const char *tree)
{
    if (json_object_del(upkeep.pins, tree) == 0)
        upkeep_soon();
}

static bool keep(void *arg, const char *tree, ms_t unused)
{
    struct round *round = arg;
    if (json_object_get(round->in_use, tree))
        return true;
    bool fresh = unused <= clock_steady() - round->began_at + SETTLE;
    round->left_some |= fresh;
    return fresh;
}

static int drop_unused(struct round *round, const struct strings *trees, struct err *err)
{
    for (size_t i = 0; i < json_array_size(round->expired); i++) {
        auto_free char *logs =
            xasprintf("%s/logs/%s", round->home, json_string_value(json_array_get(round->expired, i)));
        if (fs_remove(logs, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < trees->count; i++)
        round->must_sweep |= !json_object_get(round->in_use, trees->items[i]);
    ms_t started_at = clock_steady();
    round->swept = round->must_sweep && cas_sweep(round->cas, keep, round, err) >= 0;
    round->sweep_took = clock_steady() - started_at;
    if (round->must_sweep && !round->swept && err->kind != ERR_CONFLICT)
        return -1;
    round->left_some |= round->must_sweep && !round->swept;
    return 0;
}

/* One tree that cannot be saved must not hold up the others, but a bucket that cannot be reached fails them all. */
static bool is_hopeless(const struct err *err)
{
    return err->kind == ERR_RETRYABLE || err->kind == ERR_DENIED || err->kind == ERR_FATAL;
}

static int recover_missing(struct round *round, struct err *err)
{
    const char *tree;
    json_t *in_database;
    json_object_foreach(round->in_use, tree, in_database) {
        if (!json_is_true(in_database) || !hash_is_valid(tree) || cas_holds(round->cas, tree) ||
            bucket_recover(round->cas, round->root, tree, err) == 0 || err->kind == ERR_NOT_FOUND)
            continue;
        if (is_hopeless(err) || err->kind == ERR_NO_SPACE)
            return -1;
        log_warn("%s", err->msg);
    }
    round->recover = false;
    return 0;
}

static int save_new(const struct round *round, const struct strings *trees, struct err *err)
{
    int result = 0;
    for (size_t i = 0; i < trees->count && (result == 0 || !is_hopeless(err)); i++)
        if (json_object_get(round->in_use, trees->items[i]) &&
            bucket_save(round->cas, round->root, trees->items[i], err) < 0)
            result = -1;
    return result;
}

static void work(void *arg)
{
    struct round *round = arg;
    struct err *err = &round->err;
    auto_strings struct strings trees = { 0 };
    cas_list(round->cas, &trees);
    round->failed = (round->may_drop && drop_unused(round, &trees, err) < 0) ||
                    (round->root && round->recover && recover_missing(round, err) < 0) ||
                    (round->root && round->may_drop && save_new(round, &trees, err) < 0) ||
                    (round->may_drop && bucket_purge(round->cas, err) < 0);
}

static void complain(const struct err *err)
{
    log_error("stored files: %s", err->msg);
    if (!upkeep.complained)
        model_note(engine_model(), (struct note){ .kind = "files" }, "stored files need attention: %s", err->msg);
}

static void end_round(void *arg)
{
    struct round *round = arg;
    upkeep.round = NULL;
    if (upkeep.timer && !controller.stopping) {
        if (round->failed)
            complain(&round->err);
        else if (round->may_drop)
            upkeep.expired_until = round->expired_until;
        upkeep.complained = round->failed;
        upkeep.recovered = round->root && !round->recover;
        upkeep.swept_at = round->swept ? round->began_at : upkeep.swept_at;
        upkeep.rest_until = clock_steady() + max64(round->sweep_took * REST_FACTOR, round->failed ? 10 * SECOND : 0);
        schedule(upkeep.again || round->left_some ? SETTLE
                 : round->failed                  ? MINUTE
                                                  : clamp64(controller.model->policy->retention / 10, SECOND, HOUR));
    }
    cas_close(round->cas);
    free(round->root);
    json_decref(round->in_use);
    json_decref(round->expired);
    free(round);
}

static void on_rows(void *arg, json_t *rows, const struct err *err)
{
    struct round *round = arg;
    size_t i;
    json_t *row;
    json_array_foreach(rows, i, row) {
        const char *tree = json_get_text(row, "tree");
        if (tree)
            json_set_bool(round->in_use, tree, true);
        else
            json_array_append(round->expired, json_object_get(row, "run"));
    }
    if (rows && !controller.stopping) {
        worker_run(work, end_round, round);
        return;
    }
    round->may_drop = false;
    upkeep.again = true;
    end_round(round);
}

static void use(json_t *in_use, const char *tree)
{
    if (tree)
        json_set_bool(in_use, tree, false);
}

static void use_run(json_t *in_use, const struct run *run)
{
    const char *source;
    json_t *tree;
    use(in_use, run->code);
    json_object_foreach(json_object_get(run->lineage, "inputs"), source, tree)
        use(in_use, json_string_value(tree));
    for (size_t i = 0; i < run->task_count; i++) {
        use(in_use, run->tasks[i]->checkpoint);
        use(in_use, run->tasks[i]->older_checkpoint);
        use(in_use, run->tasks[i]->outputs);
    }
}

static json_t *trees_in_memory(const struct model *model)
{
    json_t *in_use = json_object(), *until;
    const struct run *run;
    const struct rank *rank;
    const char *tree;
    void *next;
    MAP_FOREACH(run, &model->runs)
        use_run(in_use, run);
    MAP_FOREACH(rank, &model->ranks)
        use(in_use, rank->outputs);
    json_object_foreach_safe(upkeep.pins, next, tree, until) {
        use(in_use, tree);
        if (json_integer_value(until) < clock_steady())
            json_object_del(upkeep.pins, tree);
    }
    return in_use;
}

/* What left the model before it was listed is in the database only after the next commit. */
static void ask_database(void *arg)
{
    struct round *round = arg;
    store_trees_in_use(controller.store, upkeep.expired_until, round->expired_until, on_rows, round);
}

static void begin_round(evutil_socket_t fd, short what, void *arg)
{
    const struct model *model = controller.model;
    struct round *round = xmalloc(sizeof *round);
    *round = (struct round){
        .cas = cas_share(blobs_store()),
        .root = bucket_root(),
        .home = controller.home,
        .in_use = trees_in_memory(model),
        .expired = json_array(),
        .began_at = clock_steady(),
        .expired_until = max64(0, clock_wall() - model->policy->retention),
        .may_drop = !model->fleet.paused, /* a restored database does not know of the newest files */
        .must_sweep = clock_steady() - upkeep.swept_at > HOUR,
        .recover = !upkeep.recovered,
    };
    upkeep.round = round;
    upkeep.again = false;
    upkeep.due = NEVER;
    engine_after_commit(ask_database, round);
}

/* A tree that a new run or schedule refers to needs no pin. */
static void on_committed(const struct batch *batch)
{
    size_t i;
    json_t *row, *tree;
    const char *source;
    for (const char *const *table = NAMES("runs", "schedules"); *table && json_object_size(upkeep.pins); table++) {
        json_array_foreach(json_object_get(batch->changed, *table), i, row) {
            json_object_del(upkeep.pins, json_get_text(row, "code"));
            json_object_foreach(json_object_get(json_object_get(row, "lineage"), "inputs"), source, tree)
                json_object_del(upkeep.pins, json_string_value(tree));
        }
    }
}

static int start(struct err *err)
{
    upkeep.timer = evtimer_new(controller.base, begin_round, NULL);
    upkeep.pins = json_object();
    upkeep.due = NEVER;
    upkeep.swept_at = -NEVER;
    return 0;
}

static void on_policy(void)
{
    upkeep.recovered = false;
    upkeep.again = true;
    schedule(controller.model->policy->storage ? 0 : SETTLE);
}

static void stop(void)
{
    if (upkeep.timer)
        event_free(steal(upkeep.timer));
    json_decref(steal(upkeep.pins));
}

SERVICE(.name = "upkeep", .start = start, .stop = stop, .policy_applied = on_policy, .committed = on_committed)
