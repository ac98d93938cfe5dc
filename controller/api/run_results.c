/* GET /v1/runs/{id}/results: each trial or step with its variables and the last value of each metric. */
#include <math.h>

#include "common/mem.h"
#include "controller/api/runs.h"
#include "controller/controller.h"
#include "controller/store/metrics.h"
#include "policies/matrix.h"
#include "policies/metrics/summary.h"

enum { NAMES_SHOWN = 12 };

struct ranking {
    char run_id[ID_TEXT];
    const char *metric; /* NULL keeps the order of the tasks */
    bool descending;
    int64_t limit;
};

struct entry {
    const json_t *task;
    bool behind; /* it has not succeeded, or has no finite value: neither may look like the best */
    double value;
    int64_t index;
};

static int by_rank(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->behind != b->behind)
        return a->behind - b->behind;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static struct entry entry_of(const json_t *task, const struct ranking *ranking)
{
    struct entry entry = { task, .index = json_get_int(task, "index") };
    if (!ranking->metric)
        return entry;
    double value = metric_from_json(json_object_get(json_object_get(task, "metrics"), ranking->metric));
    entry.behind = !isfinite(value) || !text_equal(json_get_text(task, "state"), task_state_names[TASK_SUCCEEDED]);
    entry.value = isfinite(value) ? value * (ranking->descending ? -1 : 1) : INFINITY;
    return entry;
}

static json_t *row_view(const struct run_spec *spec, const json_t *task)
{
    int64_t trial = json_get_int(task, "trial");
    json_t *metrics = json_object_get(task, "metrics");
    json_t *view = json_pack("{sO so so so}", "task", json_object_get(task, "index"), "trial",
                             spec->matrix.count ? json_integer(trial) : json_null(), "step",
                             json_text(spec->steps.items[json_get_int(task, "step")].name), "variables",
                             matrix_values(spec, trial));
    for (const char *const *key = NAMES("state", "reason", "detail", "cost"); *key; key++)
        json_object_set(view, *key, json_object_get(task, *key));
    json_object_set_new(view, "metrics", json_is_object(metrics) ? json_incref(metrics) : json_object());
    json_to_dollars(view, NAMES("cost"));
    return view;
}

/* A metric that none has reported is a mistake once there are others. */
static int check_metric(const json_t *tasks, const char *metric, struct err *err)
{
    auto_json json_t *known = json_object();
    for (size_t i = 0; metric && i < json_array_size(tasks); i++)
        json_object_update(known, json_object_get(json_array_get(tasks, i), "metrics"));
    if (!json_object_size(known) || json_object_get(known, metric))
        return 0;
    auto_buf struct buf names = { 0 };
    int shown = 0;
    for (void *at = json_object_iter(known); at && shown < NAMES_SHOWN; at = json_object_iter_next(known, at))
        buf_printf(&names, "%s%s", shown++ ? ", " : "", json_object_iter_key(at));
    return err_set(err, ERR_INVALID, "the run has reported no metric '%.80s', only %s", metric, buf_text(&names));
}

static json_t *results_view(const struct run_spec *spec, const json_t *tasks, const struct ranking *ranking)
{
    size_t count = json_array_size(tasks);
    auto_free struct entry *entries = xcalloc(count + 1, sizeof *entries);
    for (size_t i = 0; i < count; i++)
        entries[i] = entry_of(json_array_get(tasks, i), ranking);
    qsort(entries, count, sizeof *entries, by_rank);
    json_t *view = json_pack("{ss so sI s[]}", "id", ranking->run_id, "sort", json_text(ranking->metric), "total",
                             (json_int_t)count, "rows");
    for (size_t i = 0; i < count && (int64_t)i < ranking->limit; i++)
        json_array_append_new(json_list_at(view, "rows"), row_view(spec, entries[i].task));
    return view;
}

static void got_results(void *arg, json_t *rows, const struct err *err)
{
    struct request *request = arg;
    const struct ranking *ranking = request_kept(request);
    const json_t *row = json_array_get(rows, 0), *tasks = json_object_get(row, "tasks");
    struct err problem;
    struct run_spec *spec = err ? NULL : run_spec_from_json(json_object_get(row, "spec"), &problem);
    if (!spec || check_metric(tasks, ranking->metric, &problem) < 0)
        reply_err(request, err ? err : &problem);
    else
        reply_json(request, 200, results_view(spec, tasks, ranking));
    run_spec_destroy(spec);
}

static void ask(struct request *request)
{
    store_results(controller.store, ((struct ranking *)request_kept(request))->run_id, got_results, request);
}

static void get_results(struct request *request)
{
    struct ranking *ranking = xmalloc(sizeof *ranking);
    *ranking = (struct ranking){ .metric = request_arg(request, "sort"), .limit = NEVER };
    request_keep(request, ranking, free);
    struct err err;
    if (arg_switch(request, "desc", &ranking->descending, &err) ||
        arg_int(request, "limit", 1, NEVER, &ranking->limit, &err))
        reply_err(request, &err);
    else
        run_lookup_stored(request, ranking->run_id, ask);
}

API_ROUTES({ "GET", "/v1/runs/{id}/results", ROLE_VIEWER, get_results })
