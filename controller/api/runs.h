/* Runs as the API sees them. A live one comes from the model and an ended one from its row; both are a `struct run`. */
#pragma once

#include "controller/api/answer.h"
#include "policies/observe.h"

/* run_lookup.c */

/* Finds the run that the path's {id} names, by id or as the latest of a name, else answers the request itself.
 * `found` may run inside the call. It borrows the run, whose `recipe` is NULL once the run has left the model. */
void run_lookup(struct request *request, void (*found)(struct request *request, struct run *run));
/* The same for a question to the database: it fills in `id`, which the request must keep, and is then as
 * when_committed(). */
void run_lookup_stored(struct request *request, char id[ID_TEXT], void (*then)(struct request *request));
/* A run without its derived members. Declare it `auto_run`. */
void run_from_row(struct run *run, const json_t *row);
void run_clear(struct run *run);
#define auto_run __attribute__((cleanup(run_clear)))

/* Gives all of a run's rows, committed, as history_dossier() does. `done` runs from the loop and borrows them. */
typedef void dossier_fn(void *arg, const json_t *dossier, const struct err *err);
void run_dossier(const char *run_id, dossier_fn *done, void *arg);

/* run_view.c */

/* One row. `node` is where a run that is not on one now last ran; it may be NULL. */
void run_view_row(struct sheet *sheet, const struct run *run, const char *node);
json_t *run_view(const struct run *run, const char *node);
/* The same for a committed row. While it is queued, the model says why. */
json_t *run_view_of_row(const json_t *row, const char *node);
/* "train", "preflight", "trial 3 (LR=1e-4)"; empty for the only task of a plain run. The caller frees it. */
char *task_title(const struct run_spec *spec, const json_t *task_row);

/* run_metrics.c */

/* {name: value}, from stored summaries. */
json_t *last_values(const json_t *summaries);

/* schedules.c */

/* Makes or replaces the schedule of a run file, and answers the request unless it fails. */
int schedule_submit(struct request *request, const struct submission *submission, struct err *err);

/* run_why.c */

/* Turns the money in what explain_task() gave into dollars, and returns it. */
json_t *placement_view(json_t *explanation);

/* limits.c */

/* All that could stop a run of this file. */
json_t *limits_view(struct model *model, const struct run_spec *spec, const char *user);
json_t *backstops_view(const struct model *model, const struct fleet_spec *policy);

/* events.c */

json_t *event_view(const json_t *row);
