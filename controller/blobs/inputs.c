#include "controller/blobs/inputs.h"

#include <string.h>

#include "common/mem.h"
#include "controller/blobs/blobs.h"
#include "controller/blobs/bucket.h"
#include "controller/controller.h"

const char *input_pinned(const json_t *lineage, const char *source)
{
    const char *tree = json_get_text(json_object_get(lineage, "inputs"), source);
    return hash_is_valid(tree) ? tree : NULL;
}

void input_pin(json_t *lineage, const char *source, const char *tree)
{
    json_set_text(json_object_at(lineage, "inputs"), source, tree);
}

static bool lies_in(const char *path, const char *folder)
{
    size_t length = strlen(folder) - text_ends(folder, "/");
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

const char *input_host_root(const struct source *source, struct err *err)
{
    const struct server_spec *server = fleet_server(controller.model->policy, source->place);
    for (size_t i = 0; server && i < server->host_paths.count; i++)
        if (lies_in(source->path, server->host_paths.items[i]))
            return server->host_paths.items[i];
    if (server)
        err_set(err, ERR_DENIED, "it is not under the `host_paths` of %s; an admin can add it in the fleet file",
                server->name);
    else
        err_set(err, ERR_INVALID, "the fleet file has no server called %s", source->place);
    return NULL;
}

static int check_source(const char *text, const json_t *lineage, bool dry_run, struct err *err)
{
    auto_source struct source source = source_parse(text);
    auto_free char *own = source.kind == SOURCE_S3 ? bucket_root() : NULL;
    const char *pinned = input_pinned(lineage, text);
    if (source.kind == SOURCE_HTTPS && strchr(source.place, '#'))
        return err_set(err, ERR_INVALID, "only #sha256=HEX is checked; write it so, or remove the part from the #");
    if (blobs_hold(pinned) || source.kind == SOURCE_HTTPS)
        return 0;
    if (source.kind == SOURCE_HOST)
        return input_host_root(&source, err) ? 0 : -1;
    if (own && (lies_in(text, own) || lies_in(own, text)))
        return err_set(err, ERR_DENIED, INPUT_IS_STORAGE);
    if (source.kind == SOURCE_S3)
        return 0;
    if (pinned)
        return err_set(err, ERR_NOT_FOUND, "its files are no longer stored; submit the run file again");
    return dry_run ? 0 : err_set(err, ERR_INVALID, "its files were not sent; `spate run` does that");
}

/* Refuses a path below an input; and the input's own, when `length` counts the final NUL. */
static int check_outside(const struct map *inputs, const char *path, size_t length, struct err *err)
{
    auto_free char *start = xstrdup(path);
    for (size_t end = 0; end < length; end++) {
        if (path[end] && path[end] != '/')
            continue;
        start[end] = '\0';
        if (map_get(inputs, start))
            return err_set(err, ERR_INVALID,
                           "`%.100s` lies in the input `%.100s`, which is read-only; give it another path", path,
                           start);
        start[end] = path[end];
    }
    return 0;
}

static int check_places(const struct step_spec *step, struct err *err)
{
    const struct pair *first = step->inputs.items;
    struct map inputs = { 0 };
    for (size_t i = 0; i < step->inputs.count; i++)
        map_put(&inputs, first[i].name, "");
    int status = 0;
    if (step->checkpoint && check_outside(&inputs, step->checkpoint, strlen(step->checkpoint) + 1, err) < 0)
        status = err_wrap(err, "checkpoint");
    for (size_t i = 0; i < step->inputs.count && status == 0; i++)
        if (check_outside(&inputs, first[i].name, strlen(first[i].name), err) < 0)
            status = err_wrap(err, "inputs");
    map_free(&inputs);
    return status;
}

int inputs_check(const struct run_spec *spec, const json_t *lineage, bool dry_run, struct err *err)
{
    for (size_t i = 0; i < spec->steps.count; i++) {
        const struct pairs *inputs = &spec->steps.items[i].inputs;
        if (check_places(&spec->steps.items[i], err) < 0)
            return -1;
        for (size_t k = 0; k < inputs->count; k++)
            if (check_source(inputs->items[k].value, lineage, dry_run, err) < 0)
                return err_wrap(err, "the input %s", inputs->items[k].value);
    }
    return 0;
}

static json_t *order_entry(const struct pair *input, const json_t *lineage)
{
    auto_source struct source source = source_parse(input->value);
    const char *pinned = input_pinned(lineage, input->value);
    json_t *entry = json_pack("{ss}", "path", input->name);
    if (pinned)
        json_set_text(entry, blobs_hold(pinned) ? "tree" : "expect", pinned);
    if (source.kind == SOURCE_HTTPS && !blobs_hold(pinned)) {
        json_set_text(entry, "url", source.place);
        json_set_text(entry, "sha256", *source.path ? source.path : NULL);
    }
    return entry;
}

static int complete_start(const struct rank *rank, json_t *order, struct err *err)
{
    const struct task *task = rank->attempt->task;
    const struct pairs *inputs = &task_step(task)->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        if (check_source(inputs->items[i].value, task->run->lineage, false, err) < 0)
            return err_wrap(err, "the input %s", inputs->items[i].value);
        json_array_append_new(json_list_at(order, "inputs"), order_entry(&inputs->items[i], task->run->lineage));
    }
    if (controller.model->policy->storage)
        json_set_bool(order, "bucket", true);
    return 0;
}

SERVICE(.name = "inputs", .complete_start = complete_start)
