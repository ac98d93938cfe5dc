/* Checkpoints and outputs go into the node's store, from which the controller pulls them. */
#include <fcntl.h>
#include <string.h>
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

/* A way through a second link gets the benefit of the doubt. */
static bool leads_into(const struct tree *tree, const struct tree_entry *link)
{
    auto_free char *way = xasprintf("%s/../%s", link->path, link->target);
    auto_buf struct buf at = { 0 };
    size_t own_length = strlen(link->path);
    for (char *rest = way, *name; (name = strsep(&rest, "/"));) {
        if (text_equal(name, "..")) {
            if (!at.len)
                return false;
            const char *slash = strrchr(at.data, '/');
            at.len = slash ? (size_t)(slash - at.data) : 0;
            at.data[at.len] = '\0';
        } else if (name[0] && !text_equal(name, ".")) {
            buf_printf(&at, "%s%s", at.len ? "/" : "", name);
            const struct tree_entry *entry = name > way + own_length ? tree_find(tree, at.data) : NULL;
            if (entry && entry->kind == ENTRY_LINK)
                return true;
        }
    }
    return !at.len || tree_find(tree, at.data);
}

/* The first link to something that the tree lacks, in words; or NULL. */
static json_t *stray_link(const struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        auto_free char *text = entry->kind == ENTRY_LINK && (entry->target[0] == '/' || !leads_into(tree, entry))
                                   ? xasprintf("%s is a link to %s", entry->path, entry->target)
                                   : NULL;
        if (text)
            return json_text(text);
    }
    return NULL;
}

/* Gives {tree, entries, link?}; nothing when the folder was not in the state `expected` (or NULL) all along; or a
 * failure. */
static json_t *store_snapshot(struct snapshot_options options, const char *expected)
{
    struct err err;
    struct snapshot snapshot = { 0 };
    options.folder = job.work;
    options.store = cas_open(STORE_FOLDER, &err);
    if (options.store && !options.final)
        cas_keep_free(options.store, LEFT_FOR_JOBS);
    if (!options.store || snapshot_take(&options, &snapshot, &err) < 0)
        return task_failure(&err);
    if (expected && !(snapshot.consistent && text_equal(snapshot.state.text, expected)))
        return NULL;
    return json_pack("{ss sI so*}", "tree", snapshot.tree.name.text, "entries", (json_int_t)snapshot.tree.count, "link",
                     stray_link(&snapshot.tree));
}

static json_t *snapshot_checkpoint(const char *expected, bool final)
{
    auto_free char *cache = job_file(job.id, "hashes");
    auto_strings struct strings inputs = { 0 };
    data_inputs_in_checkpoint(&inputs);
    struct snapshot_options options = { .within = job.checkpoint, .without = &inputs, .cache = cache, .final = final };
    return store_snapshot(options, expected);
}

static void make_room(void)
{
    struct err err;
    struct folder_state state;
    auto_strings struct strings inputs = { 0 };
    data_inputs_in_checkpoint(&inputs);
    struct snapshot_options where = { .folder = job.work, .within = job.checkpoint, .without = &inputs };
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

static json_t *copy_outputs(void *arg)
{
    auto_strings struct strings paths = { 0 };
    size_t i;
    const json_t *path;
    json_array_foreach(json_object_get(job.order, "outputs"), i, path)
        strings_add(&paths, json_string_value(path));
    data_withdraw_inputs();
    return store_snapshot((struct snapshot_options){ .paths = &paths, .final = true }, NULL);
}

static void collect_outputs(void)
{
    auto_json json_t *result = job_await(copy_outputs, NULL, false);
    const char *error = json_get_text(result, "error");
    if (error) {
        output_note("the outputs could not be collected: %s", error);
        job_fail(json_get_text(result, "reason") ? "disk_full" : "outputs_lost", "collect the outputs: %s", error);
    } else if (json_get_int(result, "entries")) {
        json_set_text(job.report, "outputs", json_get_text(result, "tree"));
        if (json_get_text(result, "link"))
            output_note("the output %s. Only the link is kept; copy the files to keep them.",
                        json_get_text(result, "link"));
    } else if (json_get_int(job.report, "exit_code") == 0) {
        output_note("the job made none of the files that `outputs` names.");
    }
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
    }
    if (has_outputs)
        collect_outputs();
}
