/*
 * Submitting, repeating and cancelling runs.
 *
 * A submission may carry a `key`, which is committed with its run. One that repeats a key gets that run and makes no
 * other, so a client that never saw the answer can safely ask again, also across a restart.
 */
#include <string.h>

#include "common/mem.h"
#include "controller/api/runs.h"
#include "controller/blobs/blobs.h"
#include "controller/blobs/grants.h"
#include "controller/blobs/inputs.h"
#include "controller/controller.h"
#include "controller/secrets.h"

enum { LINEAGE_MAX = 16 * 1024 };

struct order {
    struct run_spec *spec;
    char *code;
    json_t *lineage;
    json_t *earlier; /* as in struct submission */
    struct hash key; /* empty without one */
    bool repeats;    /* its trees are those of a run that the caller may act on */
};

/* Keys from the moment that their request is read until it is answered, which is after their commit. */
static struct map keys_in_hand;

static void order_free(void *state)
{
    struct order *order = state;
    if (map_get(&keys_in_hand, order->key.text) == order)
        map_remove(&keys_in_hand, order->key.text);
    run_spec_destroy(order->spec);
    json_decref(order->lineage);
    json_decref(order->earlier);
    free(order->code);
    free(order);
}

static struct order *order_create(struct request *request)
{
    struct order *order = xcalloc(1, sizeof *order);
    request_keep(request, order, order_free);
    return order;
}

static int check_needs(const struct order *order, const struct request *request, struct err *err)
{
    if (!order->repeats && grants_check(request, order->code, order->lineage, err))
        return -1;
    if (order->code && !blobs_hold(order->code))
        return err_set(err, ERR_CONFLICT, "the controller does not hold the run's workdir: submit it anew");
    if (inputs_check(order->spec, order->lineage, json_get_bool(request_json(request), "dry_run"), err))
        return -1;
    return secrets_check_run(order->spec, request_user(request), err);
}

static void refuse_run(struct request *request, struct err *err)
{
    if (err->kind == ERR_INVALID) /* the file is sound; it is the fleet that cannot run it */
        err->kind = ERR_CONFLICT;
    reply_err(request, err);
}

static void submit_order(struct request *request)
{
    const struct order *order = request_kept(request);
    struct model *model = engine_model();
    struct submission submission = { order->spec, request_user(request), order->code, order->lineage, order->earlier };
    struct err err;
    json_t *view = NULL;
    struct run *run = NULL;
    bool dry_run = json_get_bool(request_json(request), "dry_run");
    if (order->spec->schedule && !dry_run) {
        if (check_needs(order, request, &err) || schedule_submit(request, &submission, &err))
            refuse_run(request, &err);
        return;
    }
    if (check_needs(order, request, &err) ||
        (dry_run ? !(view = run_preview(model, &submission, &err)) : !(run = run_submit(model, &submission, &err)))) {
        refuse_run(request, &err);
        return;
    }
    view = run ? run_view(run, NULL) : placement_view(view);
    json_object_set_new(view, "limits", limits_view(model, order->spec, submission.user));
    if (!run)
        json_object_set_new(view, "backstops", backstops_view(model, model->policy));
    if (run && *order->key.text)
        model_add_row(model, "submissions", json_pack("{s:s, s:s}", "key", order->key.text, "run_id", run->id));
    reply_after_commit(request, run ? 201 : 200, view);
}

static void got_earlier(void *arg, json_t *rows, const struct err *err)
{
    struct request *request = arg;
    if (err) {
        reply_err(request, err);
    } else if (json_array_size(rows)) {
        const struct order *order = request_kept(request);
        json_t *view = run_view_of_row(json_array_get(rows, 0), NULL);
        json_object_set_new(view, "limits", limits_view(engine_model(), order->spec, request_user(request)));
        reply_json(request, 200, view);
    } else {
        when_fleet_is_known(request, submit_order);
    }
}

static void submit_once(struct request *request)
{
    struct order *order = request_kept(request);
    const json_t *body = request_json(request);
    const char *key = json_get_text(body, "key");
    if (!key || json_get_bool(body, "dry_run")) {
        when_fleet_is_known(request, submit_order);
        return;
    }
    auto_free char *scoped = xasprintf("%s\n%s", request_user(request), key);
    order->key = hash_of(scoped, strlen(scoped));
    if (map_get(&keys_in_hand, order->key.text)) {
        reply_fail(request, ERR_RETRYABLE, "a submission with this key is still being stored; ask again");
        return;
    }
    map_put(&keys_in_hand, order->key.text, order);
    history_find_submission(controller.store, order->key.text, got_earlier, request);
}

static int check_types(const json_t *body, struct err *err)
{
    const json_t *key = json_object_get(body, "key");
    const json_t *code = json_object_get(body, "code"), *lineage = json_object_get(body, "lineage");
    for (const char *const *flag = NAMES("dry_run", "failed"); *flag; flag++)
        if (json_object_get(body, *flag) && !json_is_boolean(json_object_get(body, *flag)))
            return err_set(err, ERR_INVALID, "`%s` must be true or false", *flag);
    if (key && !json_is_string(key))
        return err_set(err, ERR_INVALID, "`key` must be text");
    if (code && !json_is_null(code) && !(json_is_string(code) && hash_is_valid(json_string_value(code))))
        return err_set(err, ERR_INVALID, "`code` must be the hash of an uploaded tree");
    if (lineage && (!json_is_object(lineage) || json_dumpb(lineage, NULL, 0, JSON_COMPACT) > LINEAGE_MAX))
        return err_set(err, ERR_INVALID, "`lineage` must be an object of at most %s", show_size(LINEAGE_MAX).text);
    return 0;
}

static int read_order(const struct request *request, struct order *order, struct err *err)
{
    const json_t *body = request_json(request);
    if (body_check(request, NAMES("spec", "code", "lineage", "key", "dry_run"), err) || check_types(body, err))
        return -1;
    if (!json_is_object(json_object_get(body, "spec")))
        return err_set(err, ERR_INVALID, "`spec` must hold the run file, as a JSON object");
    order->code = xstrdup(json_get_text(body, "code"));
    order->lineage = json_incref(json_object_get(body, "lineage"));
    if (!(order->spec = run_spec_from_json(json_object_get(body, "spec"), err)))
        return -1;
    if (json_get_bool(order->lineage, "preflight_only"))
        text_replace(&order->spec->schedule, NULL);
    if (order->spec->workdir && !order->code && !json_get_bool(body, "dry_run"))
        return err_set(err, ERR_INVALID, "the run has a workdir: upload it, and name its tree in `code`");
    return 0;
}

static void submit(struct request *request)
{
    struct err err;
    if (read_order(request, order_create(request), &err))
        reply_err(request, &err);
    else
        submit_once(request);
}

static bool may_act(struct request *request, const struct run *run)
{
    if (request_may_act(request, run->user, run->team))
        return true;
    reply_fail(request, ERR_DENIED, "run %s is %s's: only they, their team and admins may do that", run->id, run->user);
    return false;
}

/* A tag may have moved since. A digest without a repository names an image that only its own node could find. */
static void pin_step(struct step_spec *step, const json_t *report, json_t *lineage)
{
    const char *digest = json_get_text(report, "image_digest");
    if (digest && strstr(digest, "@sha256:") && !text_starts(digest, "localhost/"))
        text_replace(&step->image, digest);
    for (size_t i = 0; i < step->inputs.count; i++) {
        const char *tree = json_get_text(json_object_get(report, "inputs"), step->inputs.items[i].name);
        if (hash_is_valid(tree) && !input_pinned(lineage, step->inputs.items[i].value))
            input_pin(lineage, step->inputs.items[i].value, tree);
    }
}

static void pin_steps(struct run_spec *spec, const json_t *dossier, json_t *lineage)
{
    auto_json json_t *step_of_attempt = json_object();
    const json_t *row;
    size_t i;
    json_array_foreach(json_object_get(dossier, "attempts"), i, row) {
        const json_t *task = json_array_get(json_object_get(dossier, "tasks"), (size_t)json_get_int(row, "task_index"));
        json_set_int(step_of_attempt, json_get_text(row, "id"), json_get_int(task, "step"));
    }
    json_array_foreach(json_object_get(dossier, "ranks"), i, row) {
        size_t step = (size_t)json_get_int(step_of_attempt, json_get_text(row, "attempt_id"));
        if (step < spec->steps.count)
            pin_step(&spec->steps.items[step], json_object_get(row, "report"), lineage);
    }
}

/* A task whose outputs are no longer stored, or were lost in a restore, has to run again. */
static json_t *tasks_to_keep(const json_t *dossier)
{
    json_t *kept = json_array(), *task;
    size_t i;
    json_array_foreach(json_object_get(dossier, "tasks"), i, task)
        if (text_equal(json_get_text(task, "state"), task_state_names[TASK_SUCCEEDED]) &&
            !text_equal(json_get_text(task, "reason"), reason_names[REASON_OUTPUTS_LOST]) &&
            (!json_get_text(task, "outputs") || blobs_hold(json_get_text(task, "outputs"))))
            json_array_append(kept, task);
    return kept;
}

static void got_original(void *arg, const json_t *dossier, const struct err *err)
{
    struct request *request = arg;
    struct order *order = order_create(request);
    struct err invalid;
    if (err || !(order->spec = run_spec_from_json(json_object_get(dossier, "spec"), &invalid))) {
        reply_err(request, err ? err : &invalid);
        return;
    }
    const json_t *run = json_object_get(dossier, "run"), *lineage = json_object_get(run, "lineage");
    order->repeats = true;
    order->code = xstrdup(json_get_text(run, "code"));
    order->lineage = json_is_object(lineage) ? json_deep_copy(lineage) : json_object();
    pin_steps(order->spec, dossier, order->lineage);
    if (json_get_bool(request_json(request), "failed"))
        order->earlier = tasks_to_keep(dossier);
    json_object_del(order->lineage, "scheduled_for");
    json_object_del(order->lineage, "schedule");
    json_set_text(order->lineage, "rerun_of", json_get_text(run, "id"));
    submit_once(request);
}

static void rerun_found(struct request *request, struct run *run)
{
    if (!may_act(request, run))
        return;
    if (json_get_bool(request_json(request), "failed") && !run_has_ended(run->state))
        reply_fail(request, ERR_CONFLICT, "run %s has not ended, so it is too early to say what failed", run->id);
    else
        run_dossier(run->id, got_original, request);
}

static void rerun(struct request *request)
{
    struct err err;
    if (body_check(request, NAMES("key", "dry_run", "failed"), &err) || check_types(request_json(request), &err))
        reply_err(request, &err);
    else
        run_lookup(request, rerun_found);
}

static void cancel_found(struct request *request, struct run *run)
{
    if (!may_act(request, run))
        return;
    bool was_live = run->recipe && !run_has_ended(run->state);
    if (was_live)
        run_cancel(engine_model(), run, request_user(request));
    json_t *view = run_view(run, NULL);
    json_set_bool(view, "had_ended", !was_live);
    reply_after_commit(request, 200, view);
}

static void cancel(struct request *request)
{
    run_lookup(request, cancel_found);
}

API_ROUTES({ "POST", "/v1/runs", ROLE_MEMBER, submit }, { "POST", "/v1/runs/{id}/rerun", ROLE_MEMBER, rerun },
           { "POST", "/v1/runs/{id}/cancel", ROLE_MEMBER, cancel })
