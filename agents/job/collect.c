/* Checkpoints, and at the end the outputs, go into the node's store, from which the controller pulls them. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "agents/data/data.h"
#include "agents/job/job.h"
#include "common/clock.h"
#include "common/files/snapshot.h"
#include "common/mem.h"

/* Copying checkpoints takes at most one part in this many of a job's time. */
enum { COPYING_SHARE = 5 };
#define RETRY_PAUSE_MAX (30 * SECOND)
#define LEFT_FOR_JOBS (64 * MIB) /* a copy that filled the disk would make their own writes fail */

static struct {
    struct task task;
    struct timer pause;
    struct hash settled; /* the state that is still to be copied, or empty */
    struct hash copying;
    ms_t began, retry_pause;
    bool complained;
    bool short_of_room; /* the last copy was, so the cache makes way before the next */
} checkpoint;

/* Of this attempt or an earlier one; or NULL. */
static const char *last_checkpoint(void)
{
    return json_get_text(job.report, "checkpoint") ?: json_get_text(job.order, "restore");
}

/* The result borrows `inputs`, which starts empty. */
static struct snapshot_options checkpoint_folder(struct strings *inputs)
{
    data_inputs_in_checkpoint(inputs);
    return (struct snapshot_options){ .folder = job.work, .within = job.checkpoint, .without = inputs };
}

/* Gives {tree, entries}; nothing when the folder was not in the state `expected` (or NULL) all along; or a failure. */
static json_t *snapshot_checkpoint(const char *expected, bool final)
{
    struct err err;
    struct snapshot snapshot = { 0 };
    auto_free char *cache = job_file(job.id, "hashes");
    auto_strings struct strings inputs = { 0 };
    struct snapshot_options options = checkpoint_folder(&inputs);
    options.cache = cache;
    options.store = cas_open(STORE_FOLDER, &err);
    options.final = final;
    options.times = true;
    options.earlier = last_checkpoint(); /* writing the same again is no progress */
    if (options.store && !final)
        cas_keep_free(options.store, LEFT_FOR_JOBS);
    if (!options.store || snapshot_take(&options, &snapshot, &err) < 0)
        return task_failure(&err);
    if (expected && !(snapshot.consistent && text_equal(snapshot.state.text, expected)))
        return NULL;
    return json_pack("{ss sI}", "tree", snapshot.tree.name.text, "entries", (json_int_t)snapshot.tree.count);
}

static void make_room(void)
{
    struct err err;
    struct folder_state state;
    auto_strings struct strings inputs = { 0 };
    struct snapshot_options where = checkpoint_folder(&inputs);
    struct cas *store = cas_open(STORE_FOLDER, &err);
    if (store && folder_state(&where, &state, &err) == 0)
        desk_make_room(store, state.bytes, &err);
    cas_close(store);
}

/* The lock staggers the jobs of a node. */
static json_t *copy_settled(void *arg)
{
    if (checkpoint.short_of_room)
        make_room();
    auto_close int turn = open("checkpoint.lock", O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    flock(turn, LOCK_EX);
    return snapshot_checkpoint(checkpoint.copying.text, false);
}

static json_t *copy_last(void *arg)
{
    return snapshot_checkpoint(NULL, true);
}

/* True when it is a new checkpoint. */
static bool take_checkpoint(const json_t *result)
{
    const char *error = json_get_text(result, "error");
    const char *tree = json_get_text(result, "tree");
    if (text_equal(json_get_text(result, "reason"), "disk_full"))
        error = "the node's disk has no room for a copy of it; ask for more in `resources.disk`";
    if (error && !checkpoint.complained)
        output_note("the checkpoint could not be saved: %s", error);
    checkpoint.complained = error != NULL;
    if (!json_get_int(result, "entries") || text_equal(tree, json_get_text(job.report, "checkpoint")))
        return false;
    note_superseded(json_get_text(job.report, "checkpoint"));
    json_set_text(job.report, "checkpoint", tree);
    return true;
}

/* What a job saves before its first metric, such as its settings, holds no progress to resume from. */
static bool has_reported(void)
{
    struct stat info;
    auto_free char *path = job_file(job.id, "metrics.jsonl");
    return job.points || (stat(path, &info) == 0 && info.st_size);
}

static void copy_when_free(void *arg);

static void on_copied(void *arg, json_t *result)
{
    ms_t pause = (clock_steady() - checkpoint.began) * (COPYING_SHARE - 1);
    bool full = text_equal(json_get_text(result, "reason"), "disk_full");
    bool room_may_be_made = full && !checkpoint.short_of_room;
    checkpoint.short_of_room = full;
    if (json_get_text(result, "error") && !checkpoint.settled.text[0] && job.phase == PHASE_RUN) {
        checkpoint.settled = checkpoint.copying;
        checkpoint.retry_pause = room_may_be_made ? 0 : clamp64(checkpoint.retry_pause * 2, SECOND, RETRY_PAUSE_MAX);
        pause += checkpoint.retry_pause;
    }
    timer_after(&checkpoint.pause, pause, copy_when_free, NULL);
    if (room_may_be_made || !take_checkpoint(result))
        return;
    status_store();
    peers_send_status();
    if (json_get_bool(job.order, "stop_after_checkpoint") && has_reported())
        job_stop("resume_check", NULL, 0);
}

static void copy_when_free(void *arg)
{
    if (!checkpoint.settled.text[0] || checkpoint.task.pid || timer_is_set(&checkpoint.pause) || job.stop_reason)
        return;
    checkpoint.copying = checkpoint.settled;
    checkpoint.settled.text[0] = '\0';
    checkpoint.began = clock_steady();
    task_start(&checkpoint.task, copy_settled, on_copied, NULL);
}

void checkpoint_settled(const char *state)
{
    TEXT_COPY(checkpoint.settled.text, state);
    if (job.checkpoint)
        copy_when_free(NULL);
}

/* Only the first rank's checkpoint is kept. */
static bool should_have_saved(void)
{
    return !last_checkpoint() && json_get_int(job.report, "exit_code") == 0 &&
           text_equal(json_get_text(json_object_get(job.order, "env"), "SPATE_NODE_RANK"), "0");
}

void collect(void)
{
    bool has_outputs = job.ran && json_array_size(json_object_get(job.order, "outputs"));
    bool has_checkpoint = job.checkpoint && job.checkpoint_whole && !text_equal(job.stop_reason, "resume_check");
    checkpoint.settled.text[0] = '\0';
    if (has_outputs || has_checkpoint)
        job_enter(PHASE_UPLOAD);
    if (has_checkpoint || checkpoint.short_of_room) /* a wait for room lasts as long as the link is down */
        task_cancel(&checkpoint.task);
    while (checkpoint.task.pid)
        job_turn();
    if (has_checkpoint) {
        auto_json json_t *result = job_await(copy_last, NULL, false);
        if (take_checkpoint(result))
            peers_send_status();
        else if (json_get_text(result, "tree") && should_have_saved())
            output_note("the job saved nothing in `%s`, its `checkpoint` folder, so it could not have resumed.",
                        job.checkpoint);
    }
    if (has_outputs)
        results_collect();
}
