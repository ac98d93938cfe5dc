/* GET /v1/runs/{id}/metrics: a series for each metric of each attempt, thinned for a chart. */
#include "common/mem.h"
#include "controller/api/runs.h"
#include "controller/controller.h"
#include "controller/store/metrics.h"

enum { POINTS_USUAL = 200, POINTS_IN_ANSWER = 100000, SERIES_IN_ANSWER = 200 };

struct question {
    char run_id[ID_TEXT];
    struct series_filter filter;
};

json_t *last_values(const json_t *summaries)
{
    json_t *values = json_object(), *summary;
    const char *name;
    json_object_foreach((json_t *)summaries, name, summary)
        json_object_set(values, name, json_object_get(summary, "last"));
    return values;
}

static json_t *series_view(const struct run_spec *spec, const json_t *row, int64_t rank)
{
    auto_free char *title = task_title(spec, row);
    json_t *view =
        json_pack("{sO sO so sO sO sI}", "name", json_object_get(row, "name"), "task", json_object_get(row, "index"),
                  "title", json_text(title), "stage", json_object_get(row, "stage"), "attempt",
                  json_object_get(row, "attempt"), "rank", (json_int_t)rank);
    for (const char *const *key = NAMES("count", "not_finite", "first", "last", "min", "max"); *key; key++)
        json_object_set(view, *key, json_object_get(json_object_get(row, "summary"), *key));
    for (const char *const *key = NAMES("positions", "times_ms", "steps", "values"); *key; key++) {
        json_t *list = json_object_get(json_object_get(row, "points"), *key);
        json_object_set_new(view, *key, json_is_array(list) ? json_incref(list) : json_array());
    }
    return view;
}

static void got_series(void *arg, json_t *rows, const struct err *err)
{
    struct request *request = arg;
    if (err) {
        reply_err(request, err);
        return;
    }
    const struct series_filter *filter = &((struct question *)request_kept(request))->filter;
    const json_t *row = json_array_get(rows, 0), *series = json_object_get(row, "series");
    struct err ignored;
    struct run_spec *spec = run_spec_from_json(json_object_get(row, "spec"), &ignored);
    size_t most = (size_t)filter->limit - 1;
    json_t *view = json_pack("{ss s[] sb}", "id", filter->run_id, "series", "more", json_array_size(series) > most);
    for (size_t i = 0; i < json_array_size(series) && i < most; i++)
        json_array_append_new(json_list_at(view, "series"), series_view(spec, json_array_get(series, i), filter->rank));
    run_spec_destroy(spec);
    reply_json(request, 200, view);
}

static void ask(struct request *request)
{
    store_series(controller.store, &((struct question *)request_kept(request))->filter, got_series, request);
}

static void get_metrics(struct request *request)
{
    struct question *question = xcalloc(1, sizeof *question);
    request_keep(request, question, free);
    struct series_filter *filter = &question->filter;
    *filter = (struct series_filter){ question->run_id, request_arg(request, "name"), request_arg(request, "task"),
                                      .points = POINTS_USUAL };
    struct err err;
    if (arg_int(request, "attempt", 1, INT32_MAX, &filter->attempt, &err) ||
        arg_int(request, "rank", 0, INT32_MAX, &filter->rank, &err) ||
        arg_int(request, "points", 0, POINTS_IN_ANSWER, &filter->points, &err) ||
        arg_int(request, "offset", 0, INT32_MAX, &filter->offset, &err)) {
        reply_err(request, &err);
        return;
    }
    /* One more than it gives, to tell whether there are more. */
    filter->limit = min64(POINTS_IN_ANSWER / max64(filter->points, 1), SERIES_IN_ANSWER) + 1;
    run_lookup_stored(request, question->run_id, ask);
}

API_ROUTES({ "GET", "/v1/runs/{id}/metrics", ROLE_VIEWER, get_metrics })
