/* `show`. */
#include <string.h>

#include "cli/client.h"
#include "cli/grid.h"
#include "cli/report.h"
#include "cli/words.h"
#include "common/mem.h"
#include "common/text.h"
#include "policies/metrics/summary.h"
#include "policies/model/states.h"

enum { ROWS_SHOWN = 50, SCRIPT_LINES = 6, METRICS_SHOWN = 6 };

static void add_line(struct grid *grid, const char *title, const char *text)
{
    if (!*text)
        return;
    grid_text(grid, STYLE_DIM, title);
    grid_text(grid, STYLE_PLAIN, text);
}

/* Empties the list for the next line. */
static void add_list(struct grid *grid, const char *title, struct buf *list)
{
    add_line(grid, title, buf_text(list));
    buf_free(list);
}

static void list_pairs(struct buf *list, json_t *pairs)
{
    const char *name;
    json_t *value;
    json_object_foreach(pairs, name, value)
        if (json_is_string(value))
            add_phrase(list, "%s=%s", name, json_string_value(value));
}

static void add_pairs(struct grid *grid, const char *title, json_t *pairs)
{
    struct buf list = { 0 };
    list_pairs(&list, pairs);
    add_list(grid, title, &list);
}

static void add_script(struct grid *grid, const char *title, const char *script)
{
    script += strspn(script, "\n");
    for (int shown = 0; *script && shown <= SCRIPT_LINES; shown++) {
        size_t length = strcspn(script, "\n");
        auto_free char *line = xstrndup(script, length);
        add_line(grid, shown ? "" : title, shown < SCRIPT_LINES ? line : "...");
        script += length + (script[length] != '\0');
    }
}

static void add_state(struct grid *grid, const json_t *run)
{
    struct buf text = { 0 };
    buf_printf(&text, "%s (%s)", text_at(run, "id"), text_at(run, "name"));
    add_list(grid, "Run", &text);
    grid_text(grid, STYLE_DIM, "State");
    grid_printf(grid, state_style(text_at(run, "state")), "%s%s%s", text_at(run, "state"),
                is_set(run, "stopping") ? ", and being stopped: " : "", text_at(run, "stopping"));
    add_cause(&text, text_at(run, "reason"), text_at(run, "detail"));
    add_list(grid, "Why", &text);
    if (is_set(run, "exit_code"))
        add_line(grid, "Exit status", show_int(json_get_int(run, "exit_code")).text);
    buf_printf(&text, "%s by %s", time_at(run, "submitted_at").text, text_at(run, "user"));
    if (is_set(run, "team"))
        buf_printf(&text, " of %s", text_at(run, "team"));
    add_list(grid, "Submitted", &text);
    add_line(grid, "Started", time_at(run, "started_at").text);
    add_line(grid, "Ended", time_at(run, "ended_at").text);
    add_line(grid, "Ran", duration_at(run, "duration_ms").text);
}

static void add_cost(struct grid *grid, const json_t *run)
{
    struct buf text = { 0 };
    buf_puts(&text, money_at(run, "cost_usd").text);
    if (amount_at(run, "burst_usd") && amount_at(run, "baseline_usd"))
        buf_printf(&text, " (%s burst, %s baseline)", money_at(run, "burst_usd").text,
                   money_at(run, "baseline_usd").text);
    else if (amount_at(run, "cost_usd"))
        buf_puts(&text, amount_at(run, "burst_usd") ? " on rented machines" : " on own servers");
    if (is_set(run, "max_cost_usd"))
        add_phrase(&text, "max_cost %s", money_at(run, "max_cost_usd").text);
    add_list(grid, "Cost", &text);
    const json_t *stages = json_object_get(run, "stage_costs");
    for (const char *const *stage = NAMES("preflight", "canary", "main"); *stage; stage++) {
        auto_free char *key = xasprintf("%s_usd", *stage);
        if (is_set(stages, key) && json_object_size(stages) > 1)
            add_phrase(&text, "%s %s", *stage, money_at(stages, key).text);
    }
    add_list(grid, "By stage", &text);
}

static void add_last_values(struct buf *list, const json_t *task)
{
    const char *name;
    const json_t *value;
    json_t *metrics = json_object_get(task, "metrics");
    size_t shown = 0;
    json_object_foreach(metrics, name, value)
        if (shown++ < METRICS_SHOWN)
            add_phrase(list, "%s %s", name, show_metric(metric_from_json(value)).text);
    if (shown > METRICS_SHOWN)
        add_phrase(list, "and %zu more", shown - METRICS_SHOWN);
}

/* Steps, trials and stages have theirs in their table. */
static void add_metrics(struct grid *grid, const json_t *tasks)
{
    struct buf text = { 0 };
    if (!*text_at(json_array_get(tasks, 0), "title"))
        add_last_values(&text, json_array_get(tasks, 0));
    add_list(grid, "Metrics", &text);
}

static void add_progress(struct grid *grid, const json_t *tasks)
{
    struct buf text = { 0 };
    for (const char *const *state = task_state_names; *state && json_array_size(tasks) > ROWS_SHOWN; state++) {
        size_t count = 0;
        for (size_t i = 0; i < json_array_size(tasks); i++)
            count += text_equal(text_at(json_array_get(tasks, i), "state"), *state);
        if (count)
            add_phrase(&text, "%zu %s", count, *state);
    }
    add_list(grid, "Tasks", &text);
}

static void add_request(struct grid *grid, const json_t *spec)
{
    const json_t *resources = json_object_get(spec, "resources");
    struct buf text = { 0 };
    for (const char *const *key = NAMES("gpus", "cpus", "memory", "disk", "nodes"); *key; key++) {
        const json_t *value = json_object_get(resources, *key);
        auto_free char *dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
        if (is_set(resources, *key) && !(text_equal(*key, "nodes") && text_equal(dumped, "1")))
            add_phrase(&text, "%s %s", *key, json_is_string(value) ? json_string_value(value) : dumped);
    }
    add_list(grid, "Resources", &text);
    add_line(grid, "Image", text_at(spec, "image"));
    add_script(grid, "Setup", text_at(spec, "setup"));
    add_script(grid, "Command", text_at(spec, "run"));
    add_pairs(grid, "Variables", json_object_get(spec, "env"));
    add_pairs(grid, "Labels", json_object_get(spec, "labels"));
}

/* For each step of a pipeline, a line with what its last attempt to get that far had under `key`. False without any. */
static bool add_by_step(struct grid *grid, const char *title, const json_t *run, const char *key)
{
    auto_json json_t *by_step = json_object();
    json_t *attempt, *value;
    size_t i;
    json_array_foreach(json_object_get(run, "attempts"), i, attempt) {
        const json_t *task = json_array_get(json_object_get(run, "tasks"), (size_t)json_get_int(attempt, "task"));
        value = json_object_get(json_array_get(json_object_get(attempt, "ranks"), 0), key);
        if (json_get_text(task, "step") && (json_is_string(value) || json_object_size(value)))
            json_object_set(by_step, json_get_text(task, "step"), value);
    }
    const char *step;
    size_t shown = 0;
    json_object_foreach(by_step, step, value) {
        auto_buf struct buf list = { 0 };
        list_pairs(&list, value);
        auto_free char *line =
            xasprintf("%s: %s", step, json_is_string(value) ? json_string_value(value) : buf_text(&list));
        if (shown <= ROWS_SHOWN)
            add_line(grid, shown ? "" : title, shown < ROWS_SHOWN ? line : "...");
        shown++;
    }
    return shown > 0;
}

static void add_lineage(struct grid *grid, const json_t *run)
{
    const json_t *lineage = json_object_get(run, "lineage");
    struct buf text = { 0 };
    if (!add_by_step(grid, "Image digest", run, "image_digest"))
        add_line(grid, "Image digest", text_at(lineage, "image_digest"));
    add_line(grid, "Code", text_at(lineage, "code"));
    buf_puts(&text, text_at(lineage, "git_commit"));
    if (is_set(lineage, "git_branch"))
        buf_printf(&text, " on %s", text_at(lineage, "git_branch"));
    if (json_get_bool(lineage, "git_dirty"))
        add_phrase(&text, "with uncommitted changes");
    add_list(grid, "Git commit", &text);
    if (!add_by_step(grid, "Inputs", run, "inputs"))
        add_pairs(grid, "Inputs", json_object_get(lineage, "inputs"));
    add_line(grid, "Schedule", text_at(lineage, "schedule"));
    add_line(grid, "Rerun of", text_at(lineage, "rerun_of"));
    buf_printf(&text, "revision %s", show_int(json_get_int(lineage, "policy_revision")).text);
    add_list(grid, "Policy", &text);
}

static void add_outputs(struct grid *grid, const json_t *run)
{
    const json_t *tasks = json_object_get(run, "tasks");
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        if (!is_set(json_array_get(tasks, i), "outputs"))
            continue;
        grid_text(grid, STYLE_DIM, "Outputs");
        grid_printf(grid, STYLE_PLAIN, "stored; `spate get %s` downloads them", text_at(run, "id"));
        return;
    }
}

static void add_outcome(struct grid *grid, const json_t *item, const char *otherwise)
{
    auto_buf struct buf cause = { 0 };
    add_cause(&cause, text_at(item, "reason"), text_at(item, "detail"));
    grid_text(grid, STYLE_PLAIN, amount_at(item, "cost_usd") ? money_at(item, "cost_usd").text : NULL);
    grid_text(grid, STYLE_DIM, cause.len ? cause.data : otherwise);
}

static void task_row(struct grid *grid, const json_t *task)
{
    grid_text(grid, STYLE_PLAIN, show_int(json_get_int(task, "index")).text);
    grid_text(grid, STYLE_PLAIN, text_at(task, "title"));
    grid_text(grid, state_style(text_at(task, "state")), text_at(task, "state"));
    grid_text(grid, STYLE_PLAIN, show_int(json_get_int(task, "attempts")).text);
    auto_buf struct buf values = { 0 };
    add_last_values(&values, task);
    grid_text(grid, STYLE_PLAIN, values.data);
    add_outcome(grid, task, NULL);
}

static void attempt_row(struct grid *grid, const json_t *attempt)
{
    const json_t *ranks = json_object_get(attempt, "ranks"), *first = json_array_get(ranks, 0);
    auto_buf struct buf nodes = { 0 };
    auto_buf struct buf note = { 0 };
    for (size_t i = 0; i < json_array_size(ranks); i++)
        add_phrase(&nodes, "%s", text_at(json_array_get(ranks, i), "node"));
    if (json_get_int(first, "gpu_idle_ms") >= MINUTE)
        add_phrase(&note, "its GPUs were idle for %s", duration_at(first, "gpu_idle_ms").text);
    grid_text(grid, STYLE_PLAIN, text_at(attempt, "title"));
    grid_text(grid, STYLE_PLAIN, show_int(json_get_int(attempt, "number")).text);
    grid_text(grid, state_style(text_at(attempt, "state")), text_at(attempt, "state"));
    grid_text(grid, STYLE_PLAIN, buf_text(&nodes));
    grid_text(grid, STYLE_PLAIN, time_at(attempt, "placed_at").text);
    grid_text(grid, STYLE_PLAIN, duration_at(attempt, "duration_ms").text);
    add_outcome(grid, attempt, buf_text(&note));
}

static void print_rows(const char *titles, const json_t *items, void (*add)(struct grid *grid, const json_t *item))
{
    auto_grid struct grid grid = grid_start(titles);
    size_t count = json_array_size(items);
    for (size_t i = 0; i < count && i < ROWS_SHOWN; i++)
        add(&grid, json_array_get(items, i));
    if (count)
        putchar('\n');
    grid_print(&grid);
    if (count > ROWS_SHOWN)
        print_line(STYLE_DIM, "and %zu more, which --json lists", count - ROWS_SHOWN);
}

static void print_run(const json_t *run)
{
    auto_grid struct grid grid = grid_start("\t");
    add_state(&grid, run);
    add_progress(&grid, json_object_get(run, "tasks"));
    add_cost(&grid, run);
    add_metrics(&grid, json_object_get(run, "tasks"));
    add_request(&grid, json_object_get(run, "spec"));
    add_lineage(&grid, run);
    add_outputs(&grid, run);
    grid_print(&grid);
    const json_t *first = json_array_get(json_object_get(run, "tasks"), 0);
    if (*text_at(first, "title"))
        print_rows("TASK\tNAME\tSTATE\t>ATTEMPTS\tMETRICS\t>COST\tWHY", json_object_get(run, "tasks"), task_row);
    print_rows("TASK\tATTEMPT\tSTATE\tNODE\tPLACED\t>RAN\t>COST\tWHY", json_object_get(run, "attempts"), attempt_row);
}

static int run_show(const struct args *args)
{
    auto_free char *path = run_path(args->words[0], "");
    return report_get(args, path, print_run);
}

COMMAND(show, .name = "show", .group = GROUP_RUNS, .usage = "ID", .summary = "describe a run",
        .help =
            "Shows a run's state, cost and attempts, and its lineage: the image, code, git commit, inputs and policy "
            "that it ran with.",
        .flags = FLAGS(FLAG_JSON), .min_words = 1, .max_words = 1, .run = run_show)
