#include "cli/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/meter.h"
#include "cli/output.h"
#include "common/clock.h"
#include "common/files/links.h"
#include "common/files/serve.h"
#include "common/files/snapshot.h"
#include "common/fs.h"
#include "common/mem.h"
#include "policies/source.h"

enum { SNAPSHOTS_MAX = 3, OUTAGE_MS = 30000 };
#define LARGE_WORKDIR GIB

struct sent {
    struct hash tree;
    int64_t bytes;
};

int call_patiently(const struct call *call, bool under_way, struct err *err)
{
    for (ms_t give_up_at = 0;; usleep(250000)) {
        call->into->len = 0;
        int status = client_call(call, err);
        if (status >= 0 || !under_way || err->kind != ERR_RETRYABLE)
            return status;
        give_up_at = give_up_at ? give_up_at : clock_steady() + OUTAGE_MS;
        if (clock_steady() > give_up_at)
            return err_wrap(err, "the transfer broke off, and the same command goes on with it");
    }
}

static int send_tree(const char *folder, const struct tree *tree, struct err *err)
{
    auto_meter struct meter meter = { "Sending" };
    auto_buf struct buf asked = { 0 }, answer = { 0 };
    auto_close int fd = open(folder, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return err_sys(err, "read %s", folder);
    for (int64_t sent = 0;; sent += (int64_t)answer.len) {
        auto_free char *route = xasprintf("/v1/trees/%s?ask=%s", tree->name.text, hash_of(asked.data, asked.len).text);
        struct call call = { "POST", route, .body = buf_text(&answer), .length = answer.len, .into = &asked };
        struct ask ask;
        if (call_patiently(&call, sent > 0, err) < 0)
            return -1;
        if (!asked.len)
            return 0;
        meter_show(&meter, sent, 0);
        answer.len = 0;
        if (ask_parse(asked.data, asked.len, &ask, err) < 0 || serve_from_folder(fd, tree, &ask, &answer, err) < 0)
            return -1;
    }
}

/* NULL when there is no place for it. */
static char *cache_path(const char *real_path)
{
    struct err err;
    auto_free char *folder = xasprintf("%s/hashes", client_home());
    if (fs_make_folders(folder, 0700, &err) < 0)
        return NULL;
    return xasprintf("%s/%.32s", folder, hash_of(real_path, strlen(real_path)).text);
}

static void warn_of(const struct snapshot_options *options, const struct tree *tree)
{
    /* A workdir's links, such as those of a virtual environment, often mean the node's own files. */
    const struct tree_entry *link = options->gitignore ? NULL : tree_stray_link(tree);
    if (options->gitignore && tree->bytes > LARGE_WORKDIR)
        say(STYLE_WARN, "The workdir holds %s. Name in .spateignore what the job does not need.",
            show_size(tree->bytes).text);
    if (link)
        say(STYLE_WARN,
            "%s/%s is a link to %s, outside that input. Only the link is sent; `cp -rL` makes a copy with the files.",
            options->folder, link->path, link->target);
}

/* A file that changes between the snapshot and its turn no longer matches its hash, so the snapshot is taken again. */
static int upload(const struct snapshot_options *options, struct sent *sent, struct err *err)
{
    for (int snapshots = 1;; snapshots++) {
        struct snapshot snapshot;
        if ((options->gitignore ? snapshot_take : snapshot_file_or_folder)(options, &snapshot, err) < 0)
            return -1;
        auto_tree struct tree tree = snapshot.tree;
        *sent = (struct sent){ tree.name, tree.bytes };
        if (snapshots == 1)
            warn_of(options, &tree);
        if (send_tree(options->folder, &tree, err) == 0)
            return 0;
        if (err->kind != ERR_CONFLICT)
            return -1;
        if (snapshots == SNAPSHOTS_MAX)
            return err_wrap(err, "files keep changing while they are sent");
    }
}

int upload_workdir(const char *folder, struct hash *tree, struct err *err)
{
    auto_free char *real = realpath(folder, NULL);
    if (!real)
        return err_set(err, ERR_INVALID, "the workdir %s cannot be read: %s", folder, strerror(errno));
    auto_free char *cache = cache_path(real);
    struct snapshot_options options = { .folder = real, .gitignore = true, .cache = cache };
    struct sent sent;
    if (upload(&options, &sent, err) < 0)
        return err_wrap(err, "send the workdir %s", folder);
    *tree = sent.tree;
    return 0;
}

static int upload_local(const char *source, const char *base, struct sent *sent, struct err *err)
{
    const char *home = text_starts(source, "~/") ? getenv("HOME") : NULL;
    auto_free char *path = *source == '/' ? xstrdup(source) : xasprintf("%s/%s", home ? home : base, source + !!home);
    auto_free char *real = realpath(path, NULL);
    if (!real)
        return err_set(err, ERR_INVALID, "%s cannot be read: %s", path, strerror(errno));
    auto_free char *cache = cache_path(real);
    return upload(&(struct snapshot_options){ .folder = real, .cache = cache }, sent, err);
}

static int find_outputs(const struct source *source, struct sent *sent, struct err *err)
{
    auto_free char *route = run_path(source->place, "/input");
    auto_json json_t *body = json_pack("{so}", "path", json_text(source->path));
    auto_json json_t *found = client_json("POST", route, body, err);
    TEXT_COPY(sent->tree.text, json_get_text(found, "tree"));
    sent->bytes = json_get_int(found, "bytes");
    const char *state = json_get_text(found, "state");
    if (state && !text_equal(state, "succeeded"))
        say(STYLE_WARN,
            "Run %s did not succeed, so its outputs may be partial. They are used as an input all the same.",
            json_get_text(found, "id"));
    return found ? 0 : -1;
}

static int pin_input(const char *text, const char *base, json_t *lineage, struct err *err)
{
    auto_source struct source source = source_parse(text);
    json_t *inputs = json_object_get(lineage, "inputs");
    struct sent sent = { 0 };
    if ((source.kind != SOURCE_LOCAL && source.kind != SOURCE_RUN) || json_object_get(inputs, text))
        return 0;
    if ((source.kind == SOURCE_RUN ? find_outputs(&source, &sent, err) : upload_local(text, base, &sent, err)) < 0)
        return err_wrap(err, "the input %s", text);
    auto_json json_t *pin =
        json_pack("{s{ss} s{sI}}", "inputs", text, sent.tree.text, "input_bytes", text, (json_int_t)sent.bytes);
    json_object_update_recursive(lineage, pin);
    return 0;
}

int upload_inputs(const struct run_spec *spec, const char *base, json_t *lineage, struct err *err)
{
    for (size_t i = 0; i < spec->steps.count; i++) {
        const struct pairs *inputs = &spec->steps.items[i].inputs;
        for (size_t k = 0; k < inputs->count; k++)
            if (pin_input(inputs->items[k].value, base, lineage, err) < 0)
                return -1;
    }
    return 0;
}
