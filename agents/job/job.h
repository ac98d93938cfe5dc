/* The parts of a supervisor, which has one job. A step that must wait turns the loop, so orders are always heard. */
#pragma once

#include "agents/base/channel.h"
#include "agents/base/process.h"
#include "agents/job/folder.h"
#include "agents/job/order.h"
#include "agents/node.h"
#include "agents/protocol.h"

enum phase { PHASE_PULL, PHASE_DATA, PHASE_SETUP, PHASE_RUN, PHASE_UPLOAD, PHASE_ENDED };

struct job {
    char id[JOB_ID_TEXT];
    json_t *order;
    json_t *report; /* the keys that are known so far */
    json_t *wants;
    char *folder, *work; /* absolute */
    char *checkpoint;    /* below `work`, or NULL */
    enum phase phase;
    ms_t phase_at, ended_at;
    int64_t log_size, points;
    char *stop_reason, *stop_detail; /* set once it is to stop */
    bool ran, checkpoint_whole;
};

extern struct job job;

/* supervisor.c */
void job_enter(enum phase phase);
/* The first reason stands. */
void job_stop(const char *reason, const char *detail, ms_t grace);
void job_fail(const char *reason, const char *fmt, ...) __attribute__((format(printf, 2, 3)));
/* The failure that follows is the host's, and nothing in the run file or the job can have caused it. */
void job_blame_host(void);
/* Fails with what a task answered: {error, reason?}. False when that was no failure. */
bool job_fail_from(const json_t *result, const char *reason);
/* What a task answers when `err` stopped it. */
json_t *task_failure(const struct err *err);
ms_t job_grace(void);
void job_turn(void);
/* Runs a task to its end. If it is `stoppable`, a stop cancels it and gives NULL. */
json_t *job_await(json_t *(*work)(void *arg), void *arg, bool stoppable);

/* peers.c: the links to `serve` processes. */
void peers_open(int listener, int first, void (*order)(const json_t *message));
/* Releases the message. */
void peers_send(json_t *message);
void peers_send_status(void);
/* Tells those that are keeping up how far the log and the points have come. */
void peers_send_growth(void);
void status_store(void);

/* limits.c: times and amounts at which the job stops by itself. */
void limits_take(const json_t *message);
void limits_set_deadline(ms_t at, const char *reason);

/* pacing.c */
void pacing_take(const json_t *message);
/* The job's first script has begun. */
void pacing_start(void);
void pacing_note_stop(void);
bool pacing_holds_job(void);

/* output.c: the log. */
int output_open(struct err *err);
void output_add(const char *bytes, size_t length);
/* A line from Spate itself. */
void output_note(const char *fmt, ...) __attribute__((format(printf, 1, 2)));
/* The job will write no more. */
void output_finish(void);
/* The caller frees the copy. */
char *output_masked(const char *text);

/* metrics.c */
int metrics_open(struct err *err);
void metrics_scan_log(const char *bytes, size_t length);
void metrics_finish(void);

/* activity.c: samples and ghosts. */
ms_t activity_sample_period(void);
void activity_start(void);
void activity_seen(void);
void activity_take_usage(const json_t *message);

/* data.c */
void data_prepare(void);
void data_take_pulled(const json_t *message);
/* Where the input with that index lies on the host. The caller frees it. */
char *data_input_source(size_t index);
bool data_is_slow(void);
/* Adds their paths, counted from the checkpoint folder. They are no part of a checkpoint. */
void data_inputs_in_checkpoint(struct strings *paths);
/* Removes the mount points or links of the inputs, which would pass for empty or dangling outputs. */
void data_withdraw_inputs(void);

/* collect.c */
void checkpoint_settled(const char *state);
void collect(void);

/* results.c */
void results_collect(void);

/* workload.c: the job's init, and what it says. */
void workload_run(void);
void workload_stop(ms_t grace);
void workload_pace(enum pace level, int64_t disk_bytes_per_s);
void workload_reaped(pid_t pid, int code);
/* Removes whatever is left of a job whose init did not end it properly. */
void workload_clear(void);

/* launch.c */
json_t *launch_message(json_t *user);
/* 0: none. */
int64_t job_memory_cap(void);
/* Leaves only what describes the login. A local agent has the controller's environment, credentials and all. */
void launch_scrub_environment(void);

/* container.c */
void container_command(struct strings *argv, bool as_root);
/* Whether the engine could not start a container because of its image or its run file. */
bool container_blames_job(const char *complaint);
/* Tasks. Both give {digest} or a failure. */
json_t *image_inspect(void *arg);
json_t *image_pull(void *arg);
json_t *container_clear(void *arg);
