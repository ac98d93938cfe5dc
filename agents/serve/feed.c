#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agents/job/points.h"
#include "agents/serve/serve.h"
#include "common/clock.h"
#include "common/mem.h"

enum { LOG_STEP = 64 * 1024, POINTS_STEP = 256, POINTS_BACKLOG = 128 * 1024, POINTS_RETRY_MS = 20 };
/* Each message costs the controller a commit, so a trickle of values waits for company. */
enum { POINTS_REST_MS = 250 };

static bool owes_points(const struct held_job *job)
{
    return job->feed.points_sent < job->points && !session.observing;
}

/* A job does not count as ended before the controller has all its metrics. */
static json_t *report_of(struct held_job *job)
{
    json_t *report = job->status ? json_copy(json_object_get(job->status, "report"))
                                 : json_pack("{ss ss}", "job", job->id, "phase", "data");
    json_set_int(report, "stamp", json_get_int(job->order, "stamp"));
    json_set_int(report, "log_size", job->log_size);
    if (!status_has_ended(job->status))
        return report;
    job->feed.end = !owes_points(job);
    if (job->feed.end)
        json_set_int(report, "ended_ago_ms", max64(clock_wall() - json_get_int(job->status, "ended_at"), 0));
    else
        json_set_text(report, "phase", "upload");
    return report;
}

json_t *feed_welcome_report(struct held_job *job)
{
    json_t *report = report_of(job);
    json_object_set(report, "origin", json_object_get(job->order, "origin"));
    return report;
}

static void send_report(struct held_job *job)
{
    json_t *report = report_of(job);
    json_set_text(report, "op", "report");
    session_send(report);
}

static int open_job_file(const struct held_job *job, const char *name)
{
    auto_free char *path = job_file(job->id, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static size_t log_sendable(const struct held_job *job)
{
    int64_t end = min64(job->log_size, job->feed.log_stored + LOG_WINDOW);
    return job->feed.log ? (size_t)clamp64(end - job->feed.log_sent, 0, LOG_STEP) : 0;
}

static void send_log(struct held_job *job)
{
    auto_close int fd = log_sendable(job) ? open_job_file(job, "log") : -1;
    for (size_t wanted; (wanted = log_sendable(job));) {
        auto_buf struct buf payload = { 0 };
        uint64_t offset = htobe64((uint64_t)job->feed.log_sent);
        buf_putc(&payload, (char)strlen(job->id));
        buf_puts(&payload, job->id);
        buf_add(&payload, &offset, sizeof offset);
        char *room = buf_room(&payload, wanted);
        ssize_t got = pread(fd, room, wanted, job->feed.log_sent);
        /* A power cut can leave the log shorter than its status says, and the controller waits for that much. */
        if (got <= 0)
            memset(room, '\n', wanted);
        buf_grew(&payload, got > 0 ? (size_t)got : wanted);
        job->feed.log_sent += got > 0 ? got : (int64_t)wanted;
        channel_send(&session.link, FRAME_LOG, payload.data, payload.len);
    }
}

static json_t *point_to_json(struct point *point)
{
    char value[32];
    point->name[sizeof point->name - 1] = '\0';
    point_value_text(point->value, value);
    json_t *object = json_pack("{so ss sI}", "name", json_text(point->name), "value", value, "ago_ms",
                               (json_int_t)max64(clock_wall() - point->at, 0));
    if (point->step >= 0)
        json_set_int(object, "step", point->step);
    return object;
}

static void send_points(struct held_job *job)
{
    auto_close int fd = open_job_file(job, "points");
    int64_t first = job->feed.points_sent;
    size_t wanted = (size_t)min64(job->points - first, POINTS_STEP);
    auto_free struct point *points = xcalloc(wanted, sizeof *points);
    int64_t got = pread(fd, points, wanted * sizeof *points, first * (off_t)sizeof *points) / (ssize_t)sizeof *points;
    json_t *list = json_array();
    for (int64_t i = 0; i < got; i++)
        json_array_append_new(list, point_to_json(&points[i]));
    job->feed.points_sent = got > 0 ? first + got : job->points;
    session_send(
        json_pack("{ss ss sI so}", "op", "metrics", "job", job->id, "first", (json_int_t)first, "points", list));
}

static void on_retry(void *job)
{
    feed_pump(job);
}

/* Metrics have no window, so they yield to whatever waits on the link; but a long transfer must not starve them. */
static void pump_points(struct held_job *job)
{
    size_t backlog = channel_backlog(&session.link);
    bool is_last = status_has_ended(job->status) && job->points - job->feed.points_sent <= POINTS_STEP;
    if (!job->feed.points || !owes_points(job) || (timer_is_set(&job->feed.retry) && !is_last))
        return;
    if (backlog < FRAME_MAX)
        send_points(job);
    ms_t pause = backlog ? POINTS_RETRY_MS : 0;
    pause = owes_points(job) ? pause : POINTS_REST_MS;
    timer_after(&job->feed.retry, backlog > POINTS_BACKLOG ? SECOND : pause, on_retry, job);
}

void feed_pump(struct held_job *job)
{
    if (!session.welcomed || job->forgotten)
        return;
    send_log(job);
    pump_points(job);
    if (status_has_ended(job->status) && !job->feed.end && !owes_points(job))
        send_report(job);
}

void feed_report(struct held_job *job)
{
    feed_pump(job);
    if (job->status && !status_has_ended(job->status) && !job->forgotten)
        send_report(job);
}

void feed_follow(struct held_job *job, int64_t offset, int64_t first_point)
{
    job->feed.log = job->feed.points = true;
    job->feed.log_sent = job->feed.log_stored = offset;
    job->feed.points_sent = max64(job->feed.points_sent, first_point);
    feed_pump(job);
}

void feed_logged(struct held_job *job, int64_t offset)
{
    job->feed.log_stored = max64(job->feed.log_stored, min64(offset, job->feed.log_sent));
    feed_pump(job);
}
