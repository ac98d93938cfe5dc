/*
 * Brings jobs' checkpoints and outputs home. Nothing here outlives a link: the agent keeps a job's files until it is
 * told to forget the job, and its `welcome` reports them again.
 */
#include "common/mem.h"
#include "controller/blobs/homing.h"
#include "controller/blobs/upkeep.h"
#include "controller/controller.h"
#include "controller/logs.h"
#include "controller/timer.h"
#include "policies/life/life.h"

enum { FEW_TRIES = 4, MANY_TRIES = 25, RETRY_MAX_MS = 30000, FULL_RETRY_MS = 3000 };

struct harvest {
    char job_id[KEY_TEXT], node_id[ID_TEXT];
    struct hash checkpoint, outputs; /* as last reported; empty for none */
    struct hash handled;             /* the last checkpoint that was stored, or given up */
    struct hash fetching;
    struct homing *fetch;
    struct event *retry;
    int failures;
    bool fetching_outputs, ended, log_is_whole, outputs_are_home, told_full;
    char *lost; /* why the outputs will not come */
};

static struct map harvests; /* by job */

static void advance(struct harvest *harvest);

static void drop(struct harvest *harvest)
{
    map_remove(&harvests, harvest->job_id);
    homing_cancel(harvest->fetch);
    if (harvest->retry)
        event_free(harvest->retry);
    free(harvest->lost);
    free(harvest);
}

/* A node's word counts only for its own jobs. */
static struct rank *rank_on(const char *node_id, const char *job_id)
{
    struct rank *rank = map_get(&controller.model->ranks, job_id);
    return rank && rank->state != RANK_DONE && text_equal(rank->node_id, node_id) ? rank : NULL;
}

static void on_retry(evutil_socket_t fd, short what, void *arg)
{
    struct harvest *harvest = arg;
    event_free(steal(harvest->retry));
    advance(harvest);
}

static void note(const struct rank *rank, const char *alert, const char *what, const struct err *err)
{
    struct note note = { .kind = "files", .run = rank->attempt->task->run, .node = rank->node, .alert = alert };
    model_note(engine_model(), note, "%s: %s", what, err->msg);
}

static bool may_pass(const struct err *err)
{
    return err->kind == ERR_RETRYABLE || err->kind == ERR_DENIED;
}

/* The node still has the files, so only a cancel, or the end of its money, ends the wait for room here. */
static bool retry_later(struct harvest *harvest, const struct rank *rank, const struct err *err)
{
    bool full = err->kind == ERR_NO_SPACE, cancelled = rank->attempt->reason == REASON_CANCELLED;
    if (full ? cancelled : ++harvest->failures >= (may_pass(err) && !cancelled ? MANY_TRIES : FEW_TRIES))
        return false;
    if (full && !harvest->told_full)
        note(rank, "failed",
             rank->node->kind == NODE_BURST
                 ? "its files wait on a machine that is paid for, until the controller has room or the run is cancelled"
                 : "its files wait on the node until the controller has room for them",
             err);
    if (!full && harvest->failures == 2)
        note(rank, NULL, "its files did not come home, and are tried again", err);
    harvest->told_full |= full;
    if (full)
        upkeep_soon();
    harvest->retry = evtimer_new(controller.base, on_retry, harvest);
    timer_after(harvest->retry, full ? FULL_RETRY_MS : back_off(SECOND / 2, harvest->failures, RETRY_MAX_MS));
    return true;
}

static void on_fetched(void *arg, const struct err *err)
{
    struct harvest *harvest = arg;
    struct rank *rank = rank_on(harvest->node_id, harvest->job_id);
    harvest->fetch = NULL;
    if (!rank || (err && err->kind == ERR_FATAL)) {
        drop(harvest);
        return;
    }
    if (err && retry_later(harvest, rank, err))
        return;
    harvest->failures = 0;
    if (harvest->fetching_outputs) {
        harvest->outputs_are_home = !err;
        harvest->lost = err ? xstrdup(err->msg) : NULL;
    } else {
        harvest->handled = harvest->fetching;
        if (err)
            note(rank, NULL, "a checkpoint could not be saved", err);
        else
            observe_checkpoint(engine_model(), rank, harvest->fetching.text);
        upkeep_unpin(harvest->fetching.text);
    }
    advance(harvest);
}

static void fetch(struct harvest *harvest, const struct hash *tree)
{
    if (!text_equal(harvest->fetching.text, tree->text))
        upkeep_unpin(harvest->fetching.text); /* a checkpoint that failed, and has a successor */
    harvest->fetching = *tree;
    harvest->fetching_outputs = tree == &harvest->outputs;
    harvest->fetch = homing_start(harvest->node_id, tree->text, on_fetched, harvest);
}

/* A checkpoint that is on its way is finished before a newer one starts, or a slow link would never save any. */
static void advance(struct harvest *harvest)
{
    struct rank *rank = rank_on(harvest->node_id, harvest->job_id);
    if (!rank) {
        drop(harvest);
    } else if (harvest->fetch || harvest->retry) {
        return;
    } else if (!text_equal(harvest->handled.text, harvest->checkpoint.text)) {
        fetch(harvest, &harvest->checkpoint);
    } else if (harvest->outputs.text[0] && !harvest->outputs_are_home && !harvest->lost) {
        fetch(harvest, &harvest->outputs);
    } else if (harvest->log_is_whole) {
        observe_collected(engine_model(), rank, harvest->outputs_are_home ? harvest->outputs.text : NULL,
                          harvest->lost);
        upkeep_unpin(harvest->outputs.text);
        drop(harvest);
    }
}

static void on_log_whole(const char *job_id)
{
    struct harvest *harvest = map_get(&harvests, job_id);
    if (!harvest || !harvest->ended)
        return;
    harvest->log_is_whole = true;
    advance(harvest);
}

/* NULL for anything but a tree with something in it. */
static const char *tree_in(const json_t *report, const char *key)
{
    const char *tree = json_get_text(report, key);
    return hash_is_valid(tree) && !tree_name_is_empty(tree) ? tree : NULL;
}

static void on_report(const char *node_id, const json_t *report)
{
    const struct rank *rank = rank_on(node_id, json_get_text(report, "job"));
    /* Every rank goes on from the first one's, so the others' would only cost traffic. */
    const char *checkpoint = rank && !rank->index ? tree_in(report, "checkpoint") : NULL;
    bool ended = rank && rank->state == RANK_COLLECTING && text_equal(json_get_text(report, "phase"), "ended");
    if (!rank || (!ended && !checkpoint))
        return;
    struct harvest *harvest = map_get(&harvests, rank->id);
    if (!harvest) {
        harvest = xcalloc(1, sizeof *harvest);
        TEXT_COPY(harvest->job_id, rank->id);
        TEXT_COPY(harvest->node_id, node_id);
        map_put(&harvests, harvest->job_id, harvest);
        if (text_equal(checkpoint, rank->attempt->task->checkpoint))
            TEXT_COPY(harvest->handled.text, checkpoint);
    }
    if (harvest->ended)
        return;
    harvest->ended = ended;
    if (checkpoint)
        TEXT_COPY(harvest->checkpoint.text, checkpoint);
    if (ended) {
        TEXT_COPY(harvest->outputs.text, tree_in(report, "outputs"));
        log_when_whole(node_id, rank->id, json_get_int(report, "log_size"), on_log_whole);
    }
    advance(harvest);
}

static void on_message(const char *node_id, const char *op, const json_t *message)
{
    if (text_equal(op, "report"))
        on_report(node_id, message);
}

static void on_link_up(const char *node_id, const json_t *welcome)
{
    size_t i;
    json_t *report;
    json_array_foreach(json_object_get(welcome, "jobs"), i, report)
        on_report(node_id, report);
}

/* NULL stands for every node. */
static void on_link_down(const char *node_id)
{
    auto_strings struct strings jobs = { 0 };
    struct harvest *harvest;
    MAP_FOREACH(harvest, &harvests)
        if (!node_id || text_equal(harvest->node_id, node_id))
            strings_add(&jobs, harvest->job_id);
    for (size_t i = 0; i < jobs.count; i++)
        drop(map_get(&harvests, jobs.items[i]));
}

static void stop(void)
{
    on_link_down(NULL);
    map_free(&harvests);
}

SERVICE(.name = "collect", .stop = stop, .link_up = on_link_up, .link_down = on_link_down, .message = on_message)
