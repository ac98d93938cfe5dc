#include "agents/init/init.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agents/base/channel.h"
#include "agents/base/process.h"
#include "agents/init/family.h"
#include "agents/init/session.h"
#include "common/clock.h"
#include "common/env.h"
#include "common/fs.h"
#include "common/mem.h"
#include "common/text.h"

#define LEFTOVER_GRACE (2 * SECOND)
#define KILL_PATIENCE (10 * SECOND) /* a process can be stuck in a driver */
enum { HOLD_MS = 50, KILL_AGAIN_MS = 20, MEMORY_CHECK_MS = 250 };

static struct {
    json_t *launch;
    struct channel orders;
    pid_t script;
    bool in_setup;
    bool ending;  /* no further script starts */
    bool stopped; /* from outside, while a script ran */
    bool killed, oom;
    int code;
    ms_t kill_at;
    struct timer sampling, memory_check, terminating, killing;
} init = { .code = -1, .kill_at = NEVER };

void init_say(json_t *message)
{
    auto_free char *text = json_dumps(message, JSON_COMPACT);
    auto_free char *line = xasprintf("\n" INIT_MARK "%s\n", text);
    fs_write_all(STDERR_FILENO, line, strlen(line));
    json_decref(message);
}

static bool launch_has(const char *flag)
{
    return json_get_bool(init.launch, flag);
}

__attribute__((noreturn)) static void finish(const char *error)
{
    bool whole = settle_ended_whole(init.code, init.killed);
    if (launch_has("reclaim"))
        reclaim_main();
    bool oom = init.oom || (launch_has("cgroup") && cgroup_saw_oom());
    init_say(json_pack("{ss si sb sb sb ss*}", "op", "exit", "code", init.code, "stopped", init.stopped, "oom", oom,
                       "whole", whole && !oom, "error", error));
    _exit(0);
}

static void on_kill_time(void *arg)
{
    if (!process_has_children() || clock_steady() > init.kill_at + KILL_PATIENCE)
        finish(NULL);
    init.killed = init.killed || init.script || init.stopped;
    family_signal(SIGKILL, true);
    timer_after(&init.killing, KILL_AGAIN_MS, on_kill_time, NULL);
}

static void on_terminate_time(void *arg)
{
    if (init.stopped)
        settle_note_stop();
    family_signal(SIGTERM, true);
    family_signal(SIGCONT, false);
}

/* The job is held still first, so that SIGTERM reaches each process once and the checkpoint can be looked at. */
static void end_job(ms_t grace)
{
    if (!init.ending && grace > 0) {
        family_signal(SIGSTOP, true);
        timer_after(&init.terminating, HOLD_MS, on_terminate_time, NULL);
    }
    init.ending = true;
    pace_end();
    settle_end();
    init.kill_at = min64(init.kill_at, clock_steady() + (grace > 0 ? HOLD_MS + grace : 0));
    timer_at(&init.killing, init.kill_at, on_kill_time, NULL);
}

static void stop_job(ms_t grace)
{
    init.stopped = init.stopped || !init.ending;
    end_job(grace);
}

static int become_user(const json_t *user)
{
    gid_t gid = (gid_t)json_get_int(user, "gid");
    return setgroups(1, &gid) < 0 || setgid(gid) < 0 || setuid((uid_t)json_get_int(user, "uid")) < 0 ? -1 : 0;
}

static int become_job(void)
{
    const json_t *user = json_object_get(init.launch, "user");
    priority_lower(init.launch);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return user ? become_user(user) : 0;
}

/* Runs in a child. Without --norc, bash reads ~/.bashrc when it takes itself for a remote command. */
__attribute__((noreturn)) static void exec_script(const char *shell, const char *name)
{
    const char *script = json_get_text(init.launch, name);
    setsid();
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    if (become_job() == 0) {
        if (text_ends(shell, "bash"))
            execlp(shell, "bash", "--norc", "-e", "-o", "pipefail", "-c", script, name, NULL);
        else
            execlp(shell, "sh", "-e", "-c", script, name, NULL);
    }
    dprintf(STDERR_FILENO, "spate: cannot run %s: %s\n", shell, strerror(errno));
    _exit(126);
}

static const char *find_shell(void)
{
    if (access("/bin/bash", X_OK) == 0)
        return "/bin/bash";
    if (env_has_program("bash"))
        return "bash";
    if (access("/bin/sh", X_OK) == 0)
        return "/bin/sh";
    return env_has_program("sh") ? "sh" : NULL;
}

static void make_readable(const char *path)
{
    struct stat agent;
    if (json_object_get(init.launch, "user"))
        files_make_readable(path);
    else if (stat(CONTAINER_METRICS, &agent) == 0)
        files_give(path, agent.st_uid, agent.st_gid);
}

static void start_script(const char *name)
{
    const char *shell = find_shell();
    if (!shell)
        finish("the image has neither bash nor sh to run the script with");
    init.in_setup = text_equal(name, "setup");
    const char *checkpoint = json_get_text(init.launch, "checkpoint");
    if (checkpoint && !init.in_setup)
        settle_start(json_get_text(init.launch, "folder"), checkpoint,
                     json_object_get(init.launch, "checkpoint_without"), launch_has("restored"),
                     launch_has("reclaim") ? make_readable : NULL);
    init.script = process_fork(name, (int[]){ -1, STDOUT_FILENO, STDOUT_FILENO }, 3);
    if (init.script == 0)
        exec_script(shell, name);
    if (init.script < 0) {
        init.code = -1;
        finish("the host cannot start another process");
    }
    init_say(json_pack("{ss ss}", "op", "phase", "phase", name));
}

static void on_reaped(pid_t pid, int code)
{
    if (pid == init.script) {
        init.script = 0;
        init.code = code;
        if (init.in_setup && code == 0 && !init.ending)
            start_script("run");
    }
    if (!init.script && !process_has_children())
        finish(NULL);
    if (!init.script && !init.ending)
        end_job(LEFTOVER_GRACE);
}

static void say_usage(void)
{
    struct usage usage = job_usage(launch_has("cgroup"));
    json_t *message = usage_to_json(&usage);
    json_set_text(message, "op", "usage");
    init_say(message);
}

static void on_sample_time(void *arg)
{
    enum { EARLY_SAMPLES = 10 }; /* a second apart, so that a short job has a profile too */
    static int64_t taken;
    ms_t period = message_amount(init.launch, "sample_ms");
    say_usage();
    timer_after(&init.sampling, ++taken < EARLY_SAMPLES ? min64(SECOND, period) : period, on_sample_time, NULL);
}

static void on_memory_check(void *arg)
{
    int64_t cap = json_get_int(init.launch, "memory");
    if (family_usage(false).memory > cap && family_usage(true).memory > cap) {
        init.oom = true;
        end_job(0);
        return;
    }
    timer_after(&init.memory_check, MEMORY_CHECK_MS, on_memory_check, NULL);
}

static void set_environment(const json_t *variables)
{
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)variables, name, value)
        setenv(name, json_string_value(value), 1);
}

/* An image that names a user gets that user, but only root can hand the working folder over. */
static void prepare_container(const char *folder)
{
    const json_t *user = json_object_get(init.launch, "user");
    if (getuid() != 0) {
        init_say(json_pack("{ss sI sI so}", "op", "user", "uid", (json_int_t)getuid(), "gid", (json_int_t)getgid(),
                           "home", json_text(getenv("HOME"))));
        _exit(0);
    }
    umask(022);
    if (!user)
        return;
    uid_t uid = (uid_t)json_get_int(user, "uid");
    gid_t gid = (gid_t)json_get_int(user, "gid");
    files_give(folder, uid, gid);
    chmod(CONTAINER_METRICS, 0666);
    fchmod(STDOUT_FILENO, 0666);
    if (json_get_text(user, "home"))
        setenv("HOME", json_get_text(user, "home"), 1);
}

static void launch(void)
{
    const char *folder = json_get_text(init.launch, "folder");
    if (launch_has("container"))
        prepare_container(folder);
    if (chdir(folder) < 0)
        finish("the working folder cannot be entered");
    setenv("PWD", folder, 1);
    set_environment(json_object_get(init.launch, "env"));
    door_open(json_get_text(init.launch, "door"), &(struct door_config){ become_job, find_shell });
    start_script(json_get_text(init.launch, "setup") ? "setup" : "run");
    timer_after(&init.sampling, min64(SECOND, message_amount(init.launch, "sample_ms")), on_sample_time, NULL);
    if (json_get_int(init.launch, "memory"))
        timer_after(&init.memory_check, MEMORY_CHECK_MS, on_memory_check, NULL);
}

static void on_order(void *arg, const char *line)
{
    auto_json json_t *order = json_loads(line, 0, NULL);
    if (!init.launch && message_is(order, "launch")) {
        init.launch = steal(order);
        launch();
    } else if (message_is(order, "stop")) {
        stop_job(message_amount(order, "grace_ms"));
    } else if (message_is(order, "pace") && !init.ending) {
        pace_set(order);
    }
}

static void on_supervisor_gone(void *arg)
{
    stop_job(0);
}

/* The engine or the host is shutting down. */
static void on_terminated(void)
{
    stop_job(message_amount(init.launch, "grace_ms"));
}

void init_main(void)
{
    static const struct channel_events events = { .line = on_order, .ended = on_supervisor_gone };
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    loop_open(on_terminated, on_reaped);
    channel_open(&init.orders, STDIN_FILENO, -1, &events, NULL);
    for (;;)
        loop_turn();
}
