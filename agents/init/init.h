/*
 * A job's init: the parent of its scripts, and the reaper of all that they leave. In a container it is process 1, from
 * this same static program; for a process job it is a fork of the supervisor. Either way the supervisor writes JSON
 * lines to its input, the job's output is its output, and its errors carry JSON lines back, each after INIT_MARK. So
 * no secret reaches an argument list, a disk or the engine, and an image needs nothing but a shell.
 * When its input ends, the supervisor is dead, and it kills the job.
 *
 * To the init:
 *   launch   folder, door, setup?, run, env {}, checkpoint?, container, reclaim (give files back to the agent's user),
 *            user? {uid, gid, home}, cgroup (it has one of its own), memory? (a cap that no cgroup enforces), gentle,
 *            idle_group (enter it), reserve_millicpus?, sample_ms, grace_ms, checkpoint_without [paths in
 *            the checkpoint folder that are no part of it], restored (that folder was). Always first.
 *   stop     grace_ms
 *   pace     level, disk_bytes_per_s
 * From the init:
 *   user     uid, gid, home: the image's user cannot write to the folder. Start again as root, and pass this on.
 *   phase    phase (setup, run)
 *   usage    the keys of struct usage
 *   settled  state: the checkpoint folder is in a new state, and nothing is writing to it
 *   restless the checkpoint folder has been changing for long without settling
 *   exit     code, stopped, oom, whole (no checkpoint was cut short), error? (why no script ran)
 */
#pragma once

#include "agents/host/counters.h"
#include "common/files/snapshot.h"

#define INIT_MARK "\001spate "
#define CONTAINER_INIT "/spate/init"
#define CONTAINER_WORK "/spate/work"
#define CONTAINER_DOOR "/spate/door"
#define CONTAINER_METRICS "/spate/metrics.jsonl"

void init_main(void) __attribute__((noreturn));
/* Gives the files in a container's working folder back to the agent's user. */
int reclaim_main(void);

/* The rest is for agents/init/ alone. */

/* Releases the message. */
void init_say(json_t *message);

/* times.c. Makes the files of a restored checkpoint look as if they had been written here, in their order. */
void times_replay(const struct snapshot_options *where);

/* files.c. These follow no link. */
void files_give(const char *folder, uid_t uid, gid_t gid);
void files_make_readable(const char *folder);

/* pace.c: slows the job down by stopping it for a part of the time. */
void pace_set(const json_t *order);
/* Leaves the job's processes as they are. */
void pace_end(void);
/* For the process that is about to become a script. */
void priority_lower(const json_t *launch);

/* usage.c */
struct usage job_usage(bool own_cgroup);
bool cgroup_saw_oom(void);

/* settle.c: watches the checkpoint folder. `prepare` makes its files readable for the agent. */
void settle_start(const char *folder, const char *within, const json_t *without, bool restored,
                  void (*prepare)(const char *path));
/* Announces nothing more: a file that a dying process closes is not finished. */
void settle_end(void);
/* Call it with the job held still, just before it gets SIGTERM. */
void settle_note_stop(void);
/* Whether the folder can be trusted, now that the job has ended with `code`. */
bool settle_ended_whole(int code, bool killed);
