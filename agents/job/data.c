/* Fills the working folder: the code, the checkpoint to go on from, and the inputs. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agents/data/data.h"
#include "agents/job/job.h"
#include "common/files/unpack.h"
#include "common/fs.h"
#include "common/mem.h"

static const json_t *inputs(void)
{
    return json_object_get(job.order, "inputs");
}

bool data_is_slow(void)
{
    return json_array_size(inputs()) || json_get_text(job.order, "restore") || json_object_get(job.order, "handed");
}

void data_inputs_in_checkpoint(struct strings *paths)
{
    auto_free char *prefix = job.checkpoint ? xasprintf("%s/", job.checkpoint) : NULL;
    for (size_t i = 0; prefix && i < json_array_size(inputs()); i++) {
        auto_free char *path = tree_path_clean(json_get_text(json_array_get(inputs(), i), "path"));
        if (path && text_starts(path, prefix))
            strings_add(paths, path + strlen(prefix));
    }
}

static char *input_folder(size_t index)
{
    return xasprintf("%s/inputs/%zu", job.folder, index);
}

char *data_input_source(size_t index)
{
    auto_free char *folder = input_folder(index), *file = xasprintf("%s/" LONE_FILE, folder);
    struct stat info;
    return lstat(file, &info) == 0 && S_ISREG(info.st_mode) ? steal(file) : steal(folder);
}

static int unpack_with_room(struct cas *store, const char *name, const char *folder, const char *within,
                            enum unpack_mode mode, struct err *err)
{
    auto_tree struct tree tree = { 0 };
    if (unpack(store, name, folder, within, mode, err) == 0)
        return 0;
    if (err->kind != ERR_NO_SPACE || cas_read_tree(store, name, &tree, err) < 0)
        return -1;
    desk_make_room(store, tree.bytes, err);
    return unpack(store, name, folder, within, mode, err);
}

/* The engine would make a missing mount point as root. Without a container, a link stands for the mount. */
static int place_input(const char *path, const char *source, struct err *err)
{
    auto_free char *clean = tree_path_clean(path);
    if (!clean)
        return 0;
    const char *name;
    auto_close int work = open(job.work, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int folder = open_parent_beneath(work, clean, true, &name);
    if (folder < 0)
        return err_sys(err, "make its place in the working folder");
    auto_free char *old = xasprintf("%s/%s", job.work, clean);
    struct stat info;
    if (fs_remove(old, err) < 0)
        return -1;
    int made = 0;
    if (!order_wants_container(job.order))
        made = symlinkat(source, folder, name);
    else if (stat(source, &info) == 0 && S_ISDIR(info.st_mode))
        made = mkdirat(folder, name, 0755);
    else
        made = mknodat(folder, name, S_IFREG | 0644, 0);
    return made < 0 ? err_sys(err, "make its place in the working folder") : 0;
}

/* A process job can put a file of its own in the place of the link. */
static void remove_stand_in(int work, const char *path, const char *source)
{
    const char *name;
    auto_close int folder = open_parent_beneath(work, path, false, &name);
    struct stat info;
    char target[PATH_MAX] = "";
    if (folder < 0 || fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    bool stands_in = order_wants_container(job.order)
                         ? S_ISDIR(info.st_mode) || !info.st_size
                         : readlinkat(folder, name, target, sizeof target - 1) > 0 && text_equal(target, source);
    if (stands_in)
        unlinkat(folder, name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0);
}

void data_withdraw_inputs(void)
{
    auto_close int work = open(job.work, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < json_array_size(inputs()); i++) {
        auto_free char *path = tree_path_clean(json_get_text(json_array_get(inputs(), i), "path"));
        auto_free char *source = data_input_source(i);
        if (path)
            remove_stand_in(work, path, source);
    }
}

static int prepare_input(struct cas *store, size_t index, json_t *facts, struct err *err)
{
    const json_t *input = json_array_get(inputs(), index);
    const char *path = json_get_text(input, "path"), *tree = json_get_text(input, "tree");
    auto_free char *folder = input_folder(index);
    /* No mode keeps root from writing, so without a mount it must not share the cache's files. */
    enum unpack_mode mode = geteuid() == 0 && !order_wants_container(job.order) ? UNPACK_COPY : UNPACK_READ_ONLY;
    int unpacked = unpack_with_room(store, tree, folder, NULL, mode, err);
    auto_free char *source = data_input_source(index);
    if (unpacked < 0 || place_input(path, source, err) < 0)
        return err_wrap(err, "the input `%s`", path);
    auto_tree struct tree read = { 0 };
    json_set_text(json_object_get(facts, "inputs"), path, tree);
    if (cas_read_tree(store, tree, &read, err) == 0)
        json_set_int(json_object_get(facts, "input_bytes"), path, read.bytes);
    return 0;
}

/* What the job has deleted there must not come back with the code. */
static int restore_checkpoint(struct cas *store, const char *tree, struct err *err)
{
    auto_close int work = open(job.work, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int folder = job.checkpoint && job.checkpoint[0] ? open_beneath(work, job.checkpoint, false) : -1;
    auto_free char *path = folder < 0 ? NULL : xasprintf("%s/%s", job.work, job.checkpoint);
    if (path && fs_remove(path, err) < 0)
        return -1;
    return unpack_with_room(store, tree, job.work, job.checkpoint, UNPACK_COPY, err);
}

static int unpack_all(struct cas *store, json_t *facts, struct err *err)
{
    const char *code = json_get_text(job.order, "code");
    const char *restore = json_get_text(job.order, "restore");
    if (code && unpack_with_room(store, code, job.work, NULL, UNPACK_COPY, err) < 0)
        return err_wrap(err, "unpack the code");
    const json_t *handed = json_object_get(job.order, "handed");
    for (size_t i = 0; i < json_array_size(handed); i++)
        if (unpack_with_room(store, json_string_value(json_array_get(handed, i)), job.work, NULL, UNPACK_COPY, err) < 0)
            return err_wrap(err, "unpack the outputs of a step that it needs");
    if (restore && restore_checkpoint(store, restore, err) < 0)
        return err_wrap(err, "restore the checkpoint");
    for (size_t i = 0; i < json_array_size(inputs()); i++)
        if (prepare_input(store, i, facts, err) < 0)
            return -1;
    return 0;
}

static json_t *unpack_task(void *arg)
{
    struct err err;
    auto_json json_t *facts = json_pack("{s{} s{}}", "inputs", "input_bytes");
    struct cas *store = cas_open(STORE_FOLDER, &err);
    return !store || unpack_all(store, facts, &err) < 0 ? task_failure(&err) : steal(facts);
}

static void want_if_missing(void *store, const char *tree)
{
    if (!cas_touch(store, tree))
        json_array_append_new(job.wants, json_string(tree));
}

/* A status that still names a tree has it pulled again. */
static void ask_again(void *arg)
{
    peers_send_status();
}

/* For about four minutes, since the controller's disk or its bucket may be away for a moment. */
static bool retry_later(const char *error)
{
    enum { TRIES = 30 };
    static struct timer pause;
    static int tries;
    if (timer_is_set(&pause))
        return true;
    if (++tries == 1)
        output_note("the controller could not send the job's files, and is asked again: %s", error);
    if (tries < TRIES)
        timer_after(&pause, min64(tries, 10) * SECOND, ask_again, NULL);
    return tries < TRIES;
}

void data_take_pulled(const json_t *message)
{
    const char *error = json_get_text(message, "error");
    for (size_t i = json_array_size(job.wants); i-- > 0;) {
        if (!text_equal(json_string_value(json_array_get(job.wants, i)), json_get_text(message, "tree")))
            continue;
        if (json_get_bool(message, "passing") && retry_later(error))
            continue;
        json_array_remove(job.wants, i);
        if (error)
            job_fail(json_get_bool(message, "no_space") ? "disk_full" : "input", "fetch the job's files: %s", error);
    }
}

static bool may_go_on(void)
{
    return !job.stop_reason && !json_get_text(job.report, "reason");
}

static json_t *gather_task(void *arg)
{
    struct err err;
    struct cas *store = cas_open(STORE_FOLDER, &err);
    json_t *trees = store ? gather(store, job.id, job.order, &err) : NULL;
    return trees ? json_pack("{so}", "inputs", trees) : task_failure(&err);
}

/* Afterwards each input has a tree, and only what must come over the link is missing. */
static void gather_from_outside(void)
{
    job_enter(PHASE_DATA);
    auto_json json_t *result = job_await(gather_task, NULL, true);
    if (job_fail_from(result, "input") || !result)
        return;
    size_t i;
    json_t *input;
    json_array_foreach(inputs(), i, input)
        json_object_set(input, "tree",
                        json_object_get(json_object_get(result, "inputs"), json_get_text(input, "path")));
}

static void fetch_and_unpack(struct cas *store)
{
    if (json_array_size(inputs()) || json_get_bool(job.order, "bucket"))
        gather_from_outside();
    if (may_go_on())
        order_each_tree(job.order, want_if_missing, store);
    job_enter(PHASE_DATA);
    while (json_array_size(job.wants) && may_go_on())
        job_turn();
    json_array_clear(job.wants);
    auto_json json_t *result = may_go_on() ? job_await(unpack_task, NULL, true) : NULL;
    if (!job_fail_from(result, "input") && json_object_size(json_object_get(result, "inputs")))
        json_object_update(job.report, result);
}

void data_prepare(void)
{
    struct err err;
    if (json_get_text(job.order, "code") || data_is_slow()) {
        struct cas *store = cas_open(STORE_FOLDER, &err);
        if (!store) {
            job_fail(err.kind == ERR_NO_SPACE ? "disk_full" : "input", "%s", err.msg);
            return;
        }
        fetch_and_unpack(store);
        cas_close(store);
    }
    if (job.checkpoint) {
        auto_close int work = open(job.work, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        auto_close int folder = open_beneath(work, job.checkpoint, true);
        if (folder < 0)
            job_fail("start", "make the checkpoint folder `%s`: %s", job.checkpoint, strerror(errno));
    }
}
