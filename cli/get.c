/* Files arrive in a store inside the target folder, and move into place once all are verified. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/command.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/upload.h"
#include "common/files/pull.h"
#include "common/files/unpack.h"
#include "common/fs.h"
#include "common/map.h"
#include "common/mem.h"
#include "policies/model/states.h"

#define UNFINISHED ".spate-get"

struct getter {
    const char *route, *folder;
    bool checkpoints;
    int root;           /* the folder, open */
    const char *within; /* of the tree at hand */
    struct map present; /* its entries that the folder has already, by path */
    size_t files;
    int64_t bytes, moved;
};

static bool is_wanted(void *arg, const struct tree_entry *entry)
{
    struct getter *getter = arg;
    struct stat status;
    auto_free char *path = xasprintf("%s%s%s", getter->within, *getter->within ? "/" : "", entry->path);
    const char *name;
    /* What lies behind a link is not there: a folder will take the link's place. */
    auto_close int folder = open_parent_beneath(getter->root, path, false, &name);
    if (folder < 0 || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        status.st_mode != (S_IFREG | entry->mode) || status.st_size != entry->size)
        return true;
    auto_close int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    struct hash hash;
    if (fd < 0 || hash_of_file(fd, &hash) < 0 || !text_equal(hash.text, entry->hash))
        return true;
    map_put(&getter->present, entry->path, (void *)entry);
    return false;
}

static int pull_all(struct getter *getter, struct pull *pull, struct err *err)
{
    auto_meter struct meter meter = { "Getting" };
    auto_buf struct buf ask = { 0 }, answer = { 0 };
    int asked;
    while ((asked = pull_ask(pull, ASK_BYTES_MAX, &ask, err)) > 0) {
        struct call call = { "POST", getter->route, .body = ask.data, .length = ask.len, .into = &answer };
        if (call_patiently(&call, getter->moved || pull_progress(pull).arrived, err) < 0 ||
            pull_take(pull, answer.data, answer.len, err) < 0)
            return -1;
        struct pull_progress progress = pull_progress(pull);
        meter_show(&meter, progress.arrived, progress.arrived + progress.missing);
        ask.len = 0;
    }
    getter->moved += pull_progress(pull).arrived;
    return asked;
}

static int put_in_place(struct getter *getter, struct cas *cas, const struct tree *tree, struct err *err)
{
    struct buf manifest = { 0 };
    auto_tree struct tree rest = { 0 };
    for (size_t i = 0; i < tree->count; i++)
        if (!map_get(&getter->present, tree->entries[i].path))
            manifest_add(&manifest, &tree->entries[i]);
    getter->files += tree->files;
    getter->bytes += tree->bytes;
    if (tree_parse(&rest, &manifest, err) < 0)
        return -1;
    if (!*getter->within && tree_find(&rest, UNFINISHED))
        return err_set(err, ERR_CONFLICT, "the run's files include " UNFINISHED ", a name that this command needs");
    return unpack_tree(cas, &rest, getter->folder, getter->within, UNPACK_MOVE, err);
}

static int get_tree(struct getter *getter, struct cas *cas, const json_t *entry, struct err *err)
{
    struct pull *pull = pull_create(cas, json_get_text(entry, "tree"));
    getter->within = json_get_text(entry, "folder");
    pull_only(pull, is_wanted, getter);
    int result = pull_all(getter, pull, err) < 0 ? -1 : put_in_place(getter, cas, pull_tree(pull), err);
    map_free(&getter->present);
    pull_destroy(pull);
    return result;
}

/* While one task's checkpoint came, the next may have saved a newer one. */
static int get_newest(struct getter *getter, struct cas *cas, const json_t *entry, struct err *err)
{
    auto_json json_t *listing = client_json("GET", getter->route, NULL, err);
    size_t i;
    const json_t *newest;
    json_array_foreach(json_object_get(listing, "checkpoints"), i, newest)
        if (json_get_text(newest, "tree") &&
            text_equal(json_get_text(newest, "folder"), json_get_text(entry, "folder")))
            entry = newest;
    return listing ? get_tree(getter, cas, entry, err) : -1;
}

static int get_trees(struct getter *getter, const json_t *entries, struct err *err)
{
    auto_free char *unfinished = xasprintf("%s/" UNFINISHED, getter->folder);
    if (fs_make_folders(getter->folder, 0777, err) < 0)
        return -1;
    auto_close int lock = open(getter->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0)
        return err_sys(err, "write to %s", getter->folder);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return err_set(err, ERR_CONFLICT, "another `spate get` is writing to %s", getter->folder);
    getter->root = lock;
    struct cas *cas = cas_open(unfinished, err);
    int result = cas ? 0 : -1;
    for (size_t i = 0; result == 0 && i < json_array_size(entries); i++)
        result = (i && getter->checkpoints ? get_newest : get_tree)(getter, cas, json_array_get(entries, i), err);
    cas_close(cas);
    return result < 0 ? -1 : fs_remove(unfinished, err);
}

/* Says what is gone, and returns the rest. */
static json_t *available(const json_t *entries, const char *id)
{
    json_t *left = json_array(), *entry;
    size_t i;
    json_array_foreach(entries, i, entry) {
        const char *folder = json_get_text(entry, "folder"), *gone = json_get_text(entry, "gone");
        if (gone)
            say(STYLE_BAD, "Files of %s%s%s are missing: %s.", id, folder && *folder ? "/" : "", folder, gone);
        else if (folder)
            json_array_append(left, entry);
    }
    return left;
}

static bool is_live(const json_t *listing)
{
    return !run_has_ended((enum run_state)text_index(run_state_names, json_get_text(listing, "state")));
}

static int fail_empty(const json_t *listing, bool checkpoint)
{
    const char *id = json_get_text(listing, "id"), *state = json_get_text(listing, "state");
    struct err err;
    if (checkpoint)
        err_set(&err, ERR_NOT_FOUND, "run %s has saved no checkpoint", id);
    else if (is_live(listing))
        err_set(&err, ERR_NOT_FOUND, "run %s is still %s, and has no outputs yet; `spate wait %s` waits for it", id,
                state, id);
    else
        err_set(&err, ERR_NOT_FOUND, "run %s left no outputs; it keeps only the paths that `outputs` lists", id);
    return fail(&err);
}

static int run_get(const struct args *args)
{
    struct err err;
    bool checkpoint = args_has(args, "checkpoint");
    auto_free char *listing_route = run_path(args->words[0], "/files");
    auto_json json_t *listing = client_json("GET", listing_route, NULL, &err);
    if (!listing)
        return fail(&err);
    const char *id = json_get_text(listing, "id");
    const json_t *entries = json_object_get(listing, checkpoint ? "checkpoints" : "outputs");
    if (!json_array_size(entries))
        return fail_empty(listing, checkpoint);
    auto_json json_t *left = available(entries, id);
    if (!json_array_size(left))
        return STATUS_FAILED;
    auto_free char *route = run_path(id, "/files");
    struct getter getter = { .route = route,
                             .folder = args->count > 1 ? args->words[1] : id,
                             .checkpoints = checkpoint };
    if (get_trees(&getter, left, &err) < 0)
        return fail(&err);
    if (!checkpoint && is_live(listing))
        say(STYLE_WARN, "Run %s has not ended: these are the outputs of the attempts that have.", id);
    if (args_has(args, "json")) {
        auto_json json_t *result =
            json_pack("{ss so sI sI sI}", "id", id, "folder", json_text(getter.folder), "files",
                      (json_int_t)getter.files, "bytes", (json_int_t)getter.bytes, "moved", (json_int_t)getter.moved);
        print_json(result);
    } else {
        print_line(STYLE_PLAIN, "%zu file%s (%s) in %s", getter.files, getter.files == 1 ? "" : "s",
                   show_size(getter.bytes).text, getter.folder);
    }
    return json_array_size(left) == json_array_size(entries) ? STATUS_OK : STATUS_FAILED;
}

COMMAND(get, .name = "get", .group = GROUP_RUNS, .usage = "ID [DIR]", .summary = "download a run's outputs",
        .help = "Writes the run's outputs into DIR, which defaults to a folder named after the run's id. Files with "
                "the same names are replaced, and others stay. Each step, trial and rank gets a folder of its own.\n"
                "Every file is checked against its hash. Files that are there already are not fetched again, and a "
                "download that broke off goes on where it stopped.",
        .min_words = 1, .max_words = 2, .run = run_get,
        .flags = FLAGS({ "checkpoint", 0, NULL, "get the newest checkpoint instead, also while it runs" }, FLAG_JSON))
