/* GET /v1/events: the audit trail, the newest first. */
#include "common/mem.h"
#include "controller/api/runs.h"
#include "controller/controller.h"

struct listing {
    struct page page;
    char run_id[ID_TEXT];
};

json_t *event_view(const json_t *row)
{
    return json_pack("{s:I, s:o, s:s, s:s?, s:s?, s:s?, s:s?, s:s, s:s?}", "id", (json_int_t)json_get_int(row, "id"),
                     "at", json_time(json_get_int(row, "at")), "kind", json_get_text(row, "kind"), "user",
                     json_get_text(row, "actor"), "run", json_get_text(row, "run_id"), "node",
                     json_get_text(row, "node"), "alert", json_get_text(row, "alert"), "message",
                     json_get_text(row, "message"), "run_name", json_get_text(row, "run_name"));
}

static void got_events(void *arg, json_t *rows, const struct err *err)
{
    struct request *request = arg;
    if (err) {
        reply_err(request, err);
        return;
    }
    const struct listing *listing = request_kept(request);
    size_t count = (size_t)min64((int64_t)json_array_size(rows), listing->page.limit);
    json_t *events = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(events, event_view(json_array_get(rows, i)));
    if (count < json_array_size(rows))
        reply_next(request, json_get_int(json_array_get(rows, count - 1), "id"));
    reply_json(request, 200, events);
}

static void ask_for_events(struct request *request)
{
    const struct listing *listing = request_kept(request);
    struct event_filter filter = { *listing->run_id ? listing->run_id : NULL, request_arg(request, "node"),
                                   request_arg(request, "kind"), request_arg(request, "user") };
    struct page one_more = { listing->page.before, listing->page.limit + 1 };
    history_events(controller.store, &filter, one_more, got_events, request);
}

static void list_events(struct request *request)
{
    struct listing *listing = xcalloc(1, sizeof *listing);
    request_keep(request, listing, free);
    struct err err;
    if (arg_page(request, &listing->page, &err))
        reply_err(request, &err);
    else if (request_arg(request, "id"))
        run_lookup_stored(request, listing->run_id, ask_for_events);
    else
        when_committed(request, ask_for_events);
}

API_ROUTES({ "GET", "/v1/events", ROLE_VIEWER, list_events },
           { "GET", "/v1/runs/{id}/events", ROLE_VIEWER, list_events })
