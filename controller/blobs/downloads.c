/*
 * A run's files, for its owner, its team and admins:
 *   GET  /v1/runs/{id}/files   {id, state, outputs, checkpoints}, each a list of {folder, tree | gone}
 *   POST /v1/runs/{id}/files   answers an ask (common/files/serve.h) for one of those trees
 *   POST /v1/runs/{id}/input   {path?} gives {tree, bytes, id, state}: its outputs, or a part, as another run's input
 */
#include <inttypes.h>

#include "common/clock.h"
#include "common/files/serve.h"
#include "common/mem.h"
#include "controller/api/http.h"
#include "controller/blobs/blobs.h"
#include "controller/blobs/grants.h"
#include "controller/blobs/peers.h"
#include "controller/blobs/upkeep.h"
#include "controller/controller.h"
#include "controller/store/files.h"

#define UNDER_WAY_FOR (10 * MINUTE) /* after a download's last ask */

struct download {
    struct request *request;
    void (*go_on)(struct download *download);
    json_t *listing;
    struct cas *store;
    struct ask ask;
    char *path;
    struct buf reply;
    struct hash made;
    json_int_t made_bytes;
    bool failed;
    struct err err;
};

static json_t *under_way; /* downloads of checkpoints, "RUN TREE": the steady time at which one counts as over */

static void add_name(struct buf *folder, const char *name)
{
    if (folder->len)
        buf_putc(folder, '/');
    buf_puts(folder, name);
}

static json_t *folder_of(const struct run_spec *spec, const json_t *part)
{
    auto_buf struct buf folder = { 0 };
    size_t index = (size_t)json_get_int(part, "step");
    const struct step_spec *step = &spec->steps.items[index < spec->steps.count ? index : 0];
    auto_free char *trial = xasprintf("trial-%" PRId64, json_get_int(part, "trial"));
    auto_free char *rank = xasprintf("rank-%" PRId64, json_get_int(part, "rank"));
    bool main_stage = text_equal(json_get_text(part, "stage"), "main");
    if (step->name)
        add_name(&folder, step->name);
    if (!main_stage || spec->matrix.count)
        add_name(&folder, main_stage ? trial : json_get_text(part, "stage"));
    if (step->resources.nodes > 1)
        add_name(&folder, rank);
    return json_text(buf_text(&folder));
}

/* What a preflight or canary left is of interest only while the real thing has left nothing. */
static json_t *list_trees(const struct run_spec *spec, const json_t *parts, const char *key)
{
    json_t *main_stage = json_array(), *trials = json_array(), *part;
    size_t i;
    json_array_foreach(parts, i, part) {
        const char *tree = json_get_text(part, key);
        if (!tree && !(json_get_bool(part, "lost") && text_equal(key, "outputs")))
            continue;
        json_t *entry = json_pack("{so}", "folder", folder_of(spec, part));
        if (blobs_hold(tree))
            json_set_text(entry, "tree", tree);
        else
            json_set_text(entry, "gone", tree ? "they are no longer stored" : "they were lost with the machine");
        json_array_append_new(text_equal(json_get_text(part, "stage"), "main") ? main_stage : trials, entry);
    }
    bool any = json_array_size(main_stage) > 0;
    json_decref(any ? trials : main_stage);
    return any ? main_stage : trials;
}

static json_t *listing_of(struct request *request, const json_t *run, struct err *err)
{
    if (!run) {
        err_set(err, ERR_NOT_FOUND, "there is no run '%s'; `spate ps -a` lists them", request_arg(request, "id"));
        return NULL;
    }
    if (!request_may_act(request, json_get_text(run, "owner"), json_get_text(run, "team"))) {
        err_set(err, ERR_DENIED, "the files of run %s are for %s, their team and admins", json_get_text(run, "id"),
                json_get_text(run, "owner"));
        return NULL;
    }
    struct run_spec *spec = run_spec_from_json(json_object_get(run, "spec"), err);
    if (!spec)
        return NULL;
    const json_t *parts = json_object_get(run, "parts");
    json_t *listing =
        json_pack("{ss ss so so}", "id", json_get_text(run, "id"), "state", json_get_text(run, "state"), "outputs",
                  list_trees(spec, parts, "outputs"), "checkpoints", list_trees(spec, parts, "checkpoint"));
    run_spec_destroy(spec);
    return listing;
}

static void on_rows(void *arg, json_t *rows, const struct err *err)
{
    struct download *download = arg;
    download->listing = err ? NULL : listing_of(download->request, json_array_get(rows, 0), &download->err);
    if (download->listing)
        download->go_on(download);
    else
        reply_err(download->request, err ? err : &download->err);
}

static void release(void *arg)
{
    struct download *download = arg;
    json_decref(download->listing);
    cas_close(download->store);
    buf_free(&download->reply);
    free(download->path);
    free(download);
}

static void look_up(struct request *request, void (*go_on)(struct download *download))
{
    struct download *download = xmalloc(sizeof *download);
    *download = (struct download){ request, go_on, .store = cas_share(blobs_store()) };
    request_keep(request, download, release);
    store_run_files(controller.store, request_arg(request, "id"), request_team(request), on_rows, download);
}

static void reply_listing(struct download *download)
{
    reply_json(download->request, 200, json_incref(download->listing));
}

static void get_files(struct request *request)
{
    look_up(request, reply_listing);
}

static void on_worked(void *arg)
{
    struct download *download = arg;
    if (download->made.text[0]) {
        upkeep_pin(download->made.text);
        tree_grant(download->request, download->made.text);
    }
    if (download->failed)
        reply_err(download->request, &download->err);
    else if (download->reply.len)
        reply_bytes(download->request, 200, "application/octet-stream", download->reply.data, download->reply.len);
    else
        reply_json(download->request, 200,
                   json_pack("{ss sI sO sO}", "tree", download->made.text, "bytes", download->made_bytes, "id",
                             json_object_get(download->listing, "id"), "state",
                             json_object_get(download->listing, "state")));
}

static void answer(void *arg)
{
    struct download *download = arg;
    auto_tree struct tree tree = { 0 };
    download->failed = cas_read_tree(download->store, download->ask.tree.text, &tree, &download->err) < 0 ||
                       serve_from_store(download->store, &tree, &download->ask, &download->reply, &download->err) < 0;
}

/* A download that has begun may finish, or a job that saves often would never give up a large checkpoint. */
static bool offers_checkpoint(const json_t *listing, const char *tree)
{
    ms_t now = clock_steady();
    const char *old;
    json_t *until;
    void *next;
    json_object_foreach_safe(under_way, next, old, until)
        if (json_integer_value(until) < now)
            json_object_del(under_way, old);
    auto_free char *key = xasprintf("%s %s", json_get_text(listing, "id"), tree);
    if (!json_any_has(json_object_get(listing, "checkpoints"), "tree", tree)) {
        if (!json_object_get(under_way, key) || !blobs_hold(tree))
            return false;
        upkeep_pin_for(tree, UNDER_WAY_FOR);
    }
    under_way = under_way ? under_way : json_object();
    json_set_int(under_way, key, now + UNDER_WAY_FOR);
    return true;
}

static void start_answer(struct download *download)
{
    size_t length;
    const char *body = request_body(download->request, &length), *tree = download->ask.tree.text;
    if (ask_parse(body, length, &download->ask, &download->err) < 0)
        reply_err(download->request, &download->err);
    else if (!json_any_has(json_object_get(download->listing, "outputs"), "tree", tree) &&
             !offers_checkpoint(download->listing, tree))
        reply_fail(download->request, ERR_NOT_FOUND, "the run has newer files, or no longer has these; try again");
    else
        worker_run(answer, on_worked, download);
}

static void post_files(struct request *request)
{
    look_up(request, start_answer);
}

/* All outputs as one tree, laid out as `spate get` does. */
static int join_outputs(const struct download *download, struct tree *whole, struct err *err)
{
    const json_t *outputs = json_object_get(download->listing, "outputs");
    size_t count = json_array_size(outputs), read = 0;
    auto_free struct placed_tree *placed = xcalloc(count, sizeof *placed);
    for (; read < count; read++) {
        const json_t *entry = json_array_get(outputs, read);
        placed[read].folder = json_get_text(entry, "folder");
        if (json_get_text(entry, "gone")) {
            err_set(err, ERR_NOT_FOUND, "%s", json_get_text(entry, "gone"));
            break;
        }
        if (cas_read_tree(download->store, json_get_text(entry, "tree"), &placed[read].tree, err) < 0)
            break;
    }
    int result = read < count ? -1 : tree_join(placed, count, whole, err);
    while (read)
        tree_free(&placed[--read].tree);
    return result;
}

static void make_input(void *arg)
{
    struct download *download = arg;
    struct err *err = &download->err;
    auto_tree struct tree whole = { 0 }, part = { 0 };
    const struct tree *input = *download->path ? &part : &whole;
    download->failed = join_outputs(download, &whole, err) < 0 ||
                       (*download->path && tree_part(&whole, download->path, &part, err) < 0) ||
                       cas_add_tree(download->store, input, err) < 0;
    if (download->failed)
        err_wrap(err, "the outputs of run %s", json_get_text(download->listing, "id"));
    download->made = input->name;
    download->made_bytes = input->bytes;
}

static void start_input(struct download *download)
{
    const char *path = json_get_text(request_json(download->request), "path");
    const char *id = json_get_text(download->listing, "id"), *state = json_get_text(download->listing, "state");
    download->path = tree_path_clean(path ? path : "");
    if (!download->path)
        reply_fail(download->request, ERR_INVALID, "%s lies outside the outputs", path);
    else if (!run_has_ended((enum run_state)text_index(run_state_names, state)))
        reply_fail(download->request, ERR_CONFLICT, "run %s is still %s; `spate wait %s` waits for it", id, state, id);
    else if (!json_array_size(json_object_get(download->listing, "outputs")))
        reply_fail(download->request, ERR_NOT_FOUND, "run %s left no outputs", id);
    else
        worker_run(make_input, on_worked, download);
}

static void post_input(struct request *request)
{
    look_up(request, start_input);
}

static void stop(void)
{
    json_decref(steal(under_way));
}

SERVICE(.name = "downloads", .stop = stop)

API_ROUTES({ "GET", "/v1/runs/{id}/files", ROLE_VIEWER, get_files },
           { "POST", "/v1/runs/{id}/files", ROLE_MEMBER, post_files, .raw_body = true },
           { "POST", "/v1/runs/{id}/input", ROLE_MEMBER, post_input })
