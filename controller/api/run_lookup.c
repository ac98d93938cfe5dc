/* Finding a run and its rows, wherever they are. A run leaves the model before its last commit has ended, so the
 * database is asked only after that. */
#include <string.h>

#include "common/mem.h"
#include "controller/api/runs.h"
#include "controller/controller.h"

void run_from_row(struct run *run, const json_t *row)
{
    *run = (struct run){ .record.table = &run_table };
    record_fill(&run->record, row);
}

void run_clear(struct run *run)
{
    if (run->record.table)
        record_clear(&run->record);
}

struct lookup {
    struct request *request;
    /* Either `found`, or `id` and `then`. */
    void (*found)(struct request *request, struct run *run);
    char *id;
    void (*then)(struct request *request);
    bool again;
};

static void hand_over(const struct lookup *lookup, struct run *run)
{
    if (lookup->id)
        memcpy(lookup->id, run->id, ID_TEXT);
    if (lookup->found)
        lookup->found(lookup->request, run);
    else
        when_committed(lookup->request, lookup->then);
}

static void ask_for_run(void *arg);

static void got_run(void *arg, json_t *rows, const struct err *err)
{
    auto_free struct lookup *lookup = arg;
    const json_t *row = json_array_get(rows, 0);
    if (err) {
        reply_err(lookup->request, err);
        return;
    }
    if (!row) {
        reply_fail(lookup->request, ERR_NOT_FOUND, "no run has the id or name '%.100s'; `spate ps -a` lists them",
                   request_arg(lookup->request, "id"));
        return;
    }
    struct run *live = map_get(&engine_model()->runs, json_get_text(row, "id"));
    if (!live && json_get_bool(row, "live") && !lookup->again) { /* it ended while the database was answering */
        lookup->again = true;
        engine_after_commit(ask_for_run, steal(lookup));
        return;
    }
    auto_run struct run ended;
    run_from_row(&ended, row);
    hand_over(lookup, live ? live : &ended);
}

static void ask_for_run(void *arg)
{
    struct lookup *lookup = arg;
    history_find_run(controller.store, request_arg(lookup->request, "id"), request_team(lookup->request), got_run,
                     lookup);
}

static void look_up(const struct lookup *wanted)
{
    struct run *live = map_get(&engine_model()->runs, request_arg(wanted->request, "id"));
    if (live) {
        hand_over(wanted, live);
        return;
    }
    struct lookup *lookup = xmalloc(sizeof *lookup);
    *lookup = *wanted;
    if (store_is_up(controller.store))
        engine_after_commit(ask_for_run, lookup);
    else
        ask_for_run(lookup);
}

void run_lookup(struct request *request, void (*found)(struct request *request, struct run *run))
{
    look_up(&(struct lookup){ request, found });
}

void run_lookup_stored(struct request *request, char id[ID_TEXT], void (*then)(struct request *request))
{
    look_up(&(struct lookup){ request, .id = id, .then = then });
}

struct gathering {
    char run_id[ID_TEXT];
    json_t *dossier;
    dossier_fn *done;
    void *arg;
};

/* The model keeps only the current attempt of each task. A larger run is left to the database to write out. */
static bool model_has_all_of(const struct run *run)
{
    if (!run || run->task_count != 1)
        return false;
    return run->tasks[0]->attempts == (run->tasks[0]->attempt != NULL);
}

static json_t *dossier_from_model(const struct run *run)
{
    const struct task *task = run->tasks[0];
    json_t *dossier = json_pack("{s:o, s:o, s:[o]}", "run", record_row(&run->record), "spec",
                                run_spec_to_json(run->recipe->spec), "tasks", record_row(&task->record));
    if (!task->attempt)
        return dossier;
    json_array_append_new(json_list_at(dossier, "attempts"), record_row(&task->attempt->record));
    for (size_t i = 0; i < task->attempt->rank_count; i++)
        json_array_append_new(json_list_at(dossier, "ranks"), record_row(&task->attempt->ranks[i]->record));
    return dossier;
}

static void got_dossier(void *arg, json_t *rows, const struct err *err)
{
    auto_free struct gathering *gathering = arg;
    const json_t *dossier = json_array_get(rows, 0);
    struct err missing;
    if (!err && !dossier) {
        err_set(&missing, ERR_NOT_FOUND, "run %s is not in the database", gathering->run_id);
        err = &missing;
    }
    gathering->done(gathering->arg, dossier, err);
}

static void gather(void *arg)
{
    struct gathering *gathering = arg;
    auto_json json_t *rows = gathering->dossier ? json_pack("[o]", gathering->dossier) : NULL;
    if (rows)
        got_dossier(gathering, rows, NULL);
    else
        history_dossier(controller.store, gathering->run_id, got_dossier, gathering);
}

void run_dossier(const char *run_id, dossier_fn *done, void *arg)
{
    struct gathering *gathering = xmalloc(sizeof *gathering);
    *gathering = (struct gathering){ .done = done, .arg = arg };
    TEXT_COPY(gathering->run_id, run_id);
    if (!store_is_up(controller.store)) {
        gather(gathering);
        return;
    }
    const struct run *run = map_get(&engine_model()->runs, run_id);
    if (model_has_all_of(run))
        gathering->dossier = dossier_from_model(run);
    engine_after_commit(gather, gathering);
}
