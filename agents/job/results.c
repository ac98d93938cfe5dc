/* Stores what `outputs` names, and tells the job's log of whatever its owner will miss in it. */
#include "agents/job/job.h"
#include "common/files/links.h"
#include "common/files/listing.h"
#include "common/files/snapshot.h"
#include "common/mem.h"

static bool has_match(const struct tree *tree, const char *pattern)
{
    auto_free char *clean = tree_path_clean(pattern);
    for (size_t i = 0; i < tree->count; i++)
        if (!clean[0] || listing_of(clean, tree->entries[i].path) == LISTED)
            return true;
    return false;
}

/* Gives {tree, entries, unmatched, link?, denied?}, or a failure. */
static json_t *store_outputs(void *arg)
{
    auto_strings struct strings paths = { 0 }, denied = { 0 };
    size_t i;
    const json_t *path;
    json_array_foreach(json_object_get(job.order, "outputs"), i, path)
        strings_add(&paths, json_string_value(path));
    data_withdraw_inputs();
    struct err err;
    struct snapshot snapshot;
    struct snapshot_options options = {
        .folder = job.work, .paths = &paths, .store = cas_open(STORE_FOLDER, &err), .final = true, .denied = &denied
    };
    if (!options.store || snapshot_take(&options, &snapshot, &err) < 0)
        return task_failure(&err);
    const struct tree *tree = &snapshot.tree;
    const struct tree_entry *link = tree_stray_link(tree);
    auto_free char *stray = link ? xasprintf("%s is a link to %s", link->path, link->target) : NULL;
    json_t *result =
        json_pack("{ss sI s[] so so}", "tree", tree->name.text, "entries", (json_int_t)tree->count, "unmatched", "link",
                  json_text(stray), "denied", json_text(denied.count ? denied.items[0] : NULL));
    for (i = 0; i < paths.count; i++)
        if (!has_match(tree, paths.items[i]))
            json_array_append_new(json_list_at(result, "unmatched"), json_text(paths.items[i]));
    return result;
}

static void note_unmatched(const json_t *result)
{
    size_t i;
    const json_t *pattern;
    if (!json_get_int(result, "entries")) {
        output_note("the job made none of the files that `outputs` names.");
        return;
    }
    json_array_foreach(json_object_get(result, "unmatched"), i, pattern)
        output_note("the job made nothing that matches `%s` in `outputs`.", json_string_value(pattern));
}

void results_collect(void)
{
    auto_json json_t *result = job_await(store_outputs, NULL, false);
    const char *error = json_get_text(result, "error"), *denied = json_get_text(result, "denied");
    /* A job that has failed keeps its own status, and with it its retries. */
    bool succeeded = json_get_int(job.report, "exit_code") == 0;
    if (error) {
        bool full = json_get_text(result, "reason");
        output_note("the outputs could not be collected: %s", error);
        if (full || succeeded)
            job_fail(full ? "disk_full" : "outputs_lost", "collect the outputs: %s", error);
        return;
    }
    if (json_get_int(result, "entries"))
        json_set_text(job.report, "outputs", json_get_text(result, "tree"));
    if (json_get_text(result, "link"))
        output_note("the output %s. Only the link is kept; copy the files to keep them.",
                    json_get_text(result, "link"));
    if (denied)
        output_note("the node's login may not read the output %s. All that it may read is kept.", denied);
    if (succeeded && denied)
        job_fail("outputs_lost", "the output %s may not be read; `spate get` has the rest", denied);
    else if (succeeded)
        note_unmatched(result);
}
