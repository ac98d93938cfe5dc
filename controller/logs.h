/* Jobs' logs: one file for each job under SPATE_HOME/logs, filled from the links. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The most that is stored of one log, whatever its node sends. A line that says so follows. */
#define LOG_STORED_MAX (INT64_C(1) << 30)

/* The caller frees the path. The file appears with the job's first byte, and only ever grows. */
char *log_path(const char *run_id, const char *job_id);
/* Whether any job of the run has one. */
bool logs_exist(const char *run_id);
/* Runs `done` once the log has `size` bytes, durably; never inside the call. A later call for the same job replaces an
 * earlier one, and the end of the node's link drops it. */
void log_when_whole(const char *node_id, const char *job_id, int64_t size, void (*done)(const char *job_id));

struct log_watch;

/* Runs `grew` from the loop after any log of the run has grown. `grew` may end any watch. */
struct log_watch *log_watch(const char *run_id, void (*grew)(void *arg), void *arg);
/* NULL is fine. */
void log_unwatch(struct log_watch *watch);
