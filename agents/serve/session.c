#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agents/serve/serve.h"
#include "common/fs.h"
#include "common/mem.h"

/* A supervisor that someone has stopped must not keep the whole node from the controller. */
#define SUPERVISOR_PATIENCE (10 * SECOND)

enum { LINK_PIPE = 1 << 20 };

struct session session;

static struct buf early_frames; /* what came between `hello` and `welcome` */
static struct timer patience;
static bool done;
static int exit_code;

void session_send(json_t *message)
{
    channel_send_json(&session.link, message);
}

static void on_link_ended(void *arg)
{
    done = true;
}

static void on_terminated(void)
{
    done = true;
}

static void refuse(const char *why, int64_t epoch)
{
    session_send(json_pack("{ss so sI}", "op", "refused", "why", json_text(why), "epoch", (json_int_t)epoch));
    done = true;
    exit_code = 1;
}

static void take_order(const json_t *message)
{
    if (message_is(message, "lease"))
        lease_take(message);
    else if (message_is(message, "pace"))
        pace_take(message);
    else if (!desk_take(message))
        jobs_take_order(message);
}

static void on_patience_over(void *arg)
{
    session_try_welcome();
}

static void take_hello(json_t *hello)
{
    struct err err;
    int64_t highest = 0;
    const json_t *protect = json_object_get(hello, "protect");
    session.hello = json_incref(hello);
    session.observing = json_get_bool(hello, "observe");
    if (json_get_int(hello, "version") != PROTOCOL_VERSION) {
        err_set(&err, ERR_INVALID, "this agent speaks version %d: install spated and its agents together",
                PROTOCOL_VERSION);
        refuse(err.msg, 0);
        return;
    }
    if ((!session.observing && owner_claim(json_get_int(hello, "epoch"), &highest, &err) < 0) ||
        trees_open(message_amount(protect, "transfer_bytes_per_s"), &err) < 0) {
        refuse(err.msg, highest);
        return;
    }
    node.rented = json_get_bool(hello, "rented");
    node.meter_inbound = json_get_bool(hello, "meter_inbound");
    node.protect.wanted = json_is_object(protect);
    node.protect.millicpus = message_amount(protect, "reserve_millicpus");
    node.protect.memory = message_amount(protect, "reserve_memory");
    node.protect.disk_bytes_per_s = message_amount(protect, "disk_bytes_per_s");
    node.protect.transfer_bytes_per_s = message_amount(protect, "transfer_bytes_per_s");
    timer_after(&patience, SUPERVISOR_PATIENCE, on_patience_over, NULL);
    jobs_load();
    facts_start();
}

static void replay_early_frames(void);

static void on_frame(void *arg, const struct frame *frame)
{
    auto_json json_t *message = control_message(frame);
    if (done)
        return;
    if (session.welcomed && early_frames.len)
        replay_early_frames();
    if (message_is(message, "ping"))
        session_send(message_new("pong"));
    else if (!session.hello && message_is(message, "hello"))
        take_hello(message);
    else if (!session.hello || session.observing)
        return;
    else if (!session.welcomed)
        frame_add(&early_frames, frame->type, frame->payload, frame->length);
    else if (frame->type == FRAME_FILES)
        trees_receive(frame);
    else if (frame->type == FRAME_STREAM)
        streams_receive(frame);
    else if (message)
        take_order(message);
}

static void start_duties(void)
{
    struct held_job *job;
    reserve_keep();
    trash_empty_soon();
    desk_open();
    lease_start();
    vitals_start();
    notice_start();
    TAILQ_FOREACH(job, &held_jobs, link)
        trees_pull(json_object_get(job->status, "wants"));
}

void session_try_welcome(void)
{
    struct held_job *job;
    if (session.welcomed || !facts_current())
        return;
    TAILQ_FOREACH(job, &held_jobs, link)
        if (!job->status && timer_is_set(&patience))
            return;
    json_t *reports = json_array();
    size_t origins = 0;
    TAILQ_FOREACH(job, &held_jobs, link) {
        json_t *report = feed_welcome_report(job);
        origins += json_string_length(json_object_get(report, "origin"));
        if (origins > FRAME_MAX / 2) /* the welcome has to fit one frame */
            json_object_del(report, "origin");
        json_array_append_new(reports, report);
    }
    session_send(json_pack("{ss si sI sO so sb}", "op", "welcome", "version", PROTOCOL_VERSION, "stamp",
                           (json_int_t)stamp_highest(), "facts", facts_current(), "jobs", reports, "owned",
                           session.observing && owner_exists()));
    session.welcomed = true;
    timer_stop(&patience);
    if (!session.observing)
        start_duties();
}

static void replay_early_frames(void)
{
    struct frame frame;
    struct err err;
    auto_buf struct buf frames = early_frames;
    early_frames = (struct buf){ 0 };
    for (size_t at = 0; frame_parse(frames.data + at, frames.len - at, &frame, &err) > 0;) {
        on_frame(NULL, &frame);
        at += FRAME_HEADER + frame.length;
    }
}

int serve_main(void)
{
    static const struct channel_events events = { .frame = on_frame, .ended = on_link_ended };
    if (fs_write_all(STDOUT_FILENO, PROTOCOL_GREETING, strlen(PROTOCOL_GREETING)) < 0)
        return 1;
    /* sshd gives a command pipes of 64 KiB, through which files move in steps too small for a fast network. */
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, LINK_PIPE);
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, LINK_PIPE);
    loop_open(on_terminated, NULL);
    channel_open(&session.link, STDIN_FILENO, STDOUT_FILENO, &events, NULL);
    while (!done && channel_is_open(&session.link)) {
        loop_turn();
        if (session.welcomed && early_frames.len)
            replay_early_frames();
    }
    return exit_code;
}
