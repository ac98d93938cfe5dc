/*
 * A run's logs, attempt after attempt. /logs is their text as it stands. /stream is frames (common/frame.h):
 *   1  {op: state, run, phase, ghost}, {op: job, id, task, title, attempt, node, offset}, {op: end, run},
 *      {op: task, title, stage, state, reason, detail, attempts, sweep} after the log of a task with a title, or {}
 *   2  the next bytes of the log of the job that was last named
 * One piece is on its way at a time and the rest stays in the files, so a slow reader costs no memory.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agents/protocol.h"
#include "common/clock.h"
#include "common/mem.h"
#include "controller/api/feed.h"
#include "controller/controller.h"
#include "controller/logs.h"
#include "controller/timer.h"

enum { PIECE = 128 * 1024, TAIL_REACH = 1 << 20, HEARTBEAT_SECONDS = 10 };

struct stream {
    struct feed feed;
    struct request *request;
    bool framed, follow, logs;
    int64_t tail;
    bool started, left, writing;
    struct event *heartbeat;
    struct log_watch *watch;
    char *told; /* the state that was last sent */
    /* How far it has come. */
    size_t job, job_limit, spared;
    bool named;
    int fd;
    int64_t offset, size; /* when it does not follow, it stops at the size that the file had */
};

static void stream_release(struct stream *stream)
{
    feed_close(&stream->feed);
    event_drop(&stream->heartbeat);
    log_unwatch(steal(stream->watch));
    close_indirect(&stream->fd);
    stream->fd = -1;
    stream->left = true;
}

static void stream_free(void *state)
{
    struct stream *stream = state;
    stream_release(stream);
    free(stream->told);
    free(stream);
}

static void finish(struct stream *stream)
{
    stream_release(stream);
    stream_end(stream->request);
}

static void add_message(const struct stream *stream, struct buf *out, json_t *message)
{
    if (stream->framed)
        frame_add_json(out, FRAME_CONTROL, message);
    json_decref(message);
}

static const struct feed_job *newest_job(const struct feed *feed)
{
    return feed->job_count ? feed->jobs[feed->job_count - 1] : NULL;
}

static json_t *present_view(const struct feed *feed)
{
    return run_view_of_row(feed->run, newest_job(feed) ? newest_job(feed)->node : NULL);
}

static void add_state(struct stream *stream, struct buf *out)
{
    const struct feed *feed = &stream->feed;
    /* Of several tasks it tells of the one whose log is being read. */
    bool reading = stream->logs && stream->job < feed->job_count && *feed->jobs[stream->job]->title;
    const struct feed_job *job = reading ? feed->jobs[stream->job] : newest_job(feed);
    const struct run *live = map_get(&controller.model->runs, feed->run_id);
    const char *detail = json_get_text(feed->run, "detail"), *stopping = json_get_text(feed->run, "stopping");
    if (live && live->state == RUN_QUEUED)
        run_waits_for(live, &detail);
    const char *phase = job && !job->attempt_ended ? job->phase : "";
    bool ghost = job && job->ghost && !job->attempt_ended;
    auto_free char *now = xasprintf("%s %s %s %d %zu %s", json_get_text(feed->run, "state"), stopping ? stopping : "",
                                    phase, ghost, reading ? stream->job + 1 : feed->job_count, detail ? detail : "");
    if (text_equal(now, stream->told) || (reading && job->attempt_ended))
        return;
    text_replace(&stream->told, now);
    add_message(stream, out,
                json_pack("{s:s, s:o, s:o, s:b, s:o, s:o}", "op", "state", "run", present_view(feed), "phase",
                          json_text(*phase ? phase : NULL), "ghost", ghost, "title", json_text(job ? job->title : NULL),
                          "node", json_text(job ? job->node : NULL)));
}

static bool open_log(struct stream *stream)
{
    const struct feed_job *job = stream->feed.jobs[stream->job];
    if (stream->fd >= 0 || !*job->id)
        return stream->fd >= 0;
    auto_free char *path = log_path(stream->feed.run_id, job->id);
    stream->fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    stream->size = stream->fd >= 0 && fstat(stream->fd, &file) == 0 ? file.st_size : 0;
    return stream->fd >= 0;
}

/* False when there is nothing to read for now. The kernel fetches the next piece meanwhile. */
static bool add_piece(struct stream *stream, struct buf *out)
{
    static char piece[PIECE];
    if (!open_log(stream))
        return false;
    int64_t wanted = stream->follow ? PIECE : clamp64(stream->size - stream->offset, 0, PIECE);
    ssize_t got = pread(stream->fd, piece, (size_t)wanted, stream->offset);
    if (got <= 0)
        return false;
    const struct feed_job *job = stream->feed.jobs[stream->job];
    if (!stream->named)
        add_message(stream, out,
                    json_pack("{s:s, s:s, s:I, s:o, s:I, s:o, s:I, s:b}", "op", "job", "id", job->id, "task",
                              (json_int_t)job->task, "title", json_text(job->title), "attempt",
                              (json_int_t)job->attempt, "node", json_text(job->node), "offset",
                              (json_int_t)stream->offset, "only", stream->feed.job_count == 1));
    stream->named = true;
    if (stream->framed)
        frame_add(out, FRAME_LOG, piece, (size_t)got);
    else
        buf_add(out, piece, (size_t)got);
    stream->offset += got;
    if (got == PIECE)
        posix_fadvise(stream->fd, stream->offset, (off_t)4 * PIECE, POSIX_FADV_WILLNEED);
    return true;
}

static void add_task_end(const struct stream *stream, struct buf *out)
{
    const struct feed_job *job = stream->feed.jobs[stream->job];
    json_t *end = json_object_get(stream->feed.ends, show_int(job->task).text);
    if (*job->title && json_get_int(end, "attempts") == job->attempt)
        add_message(stream, out, json_incref(end));
}

/* True once every log so far has been sent. */
static bool add_logs(struct stream *stream, struct buf *out)
{
    const struct feed *feed = &stream->feed;
    for (; stream->logs && stream->job < (stream->follow ? feed->job_count : stream->job_limit); stream->job++) {
        if (add_piece(stream, out) || (stream->follow && !feed_log_is_whole(feed, feed->jobs[stream->job])))
            return false;
        add_task_end(stream, out);
        close_indirect(&stream->fd);
        stream->fd = -1;
        stream->offset = 0;
        stream->named = false;
    }
    return true;
}

static void drained(struct request *request);

static void pump(struct stream *stream, bool beat)
{
    if (stream->writing || stream->left)
        return;
    auto_buf struct buf out = { 0 };
    bool ended = feed_has_ended(&stream->feed);
    while (stream->spared < json_array_size(stream->feed.spared))
        add_message(stream, &out, json_incref(json_array_get(stream->feed.spared, stream->spared++)));
    if (stream->follow && !ended)
        add_state(stream, &out);
    bool last = add_logs(stream, &out) && (ended || !stream->follow);
    if (stream->follow && !ended)
        add_state(stream, &out);
    if (last)
        add_message(stream, &out, json_pack("{s:s, s:o}", "op", "end", "run", present_view(&stream->feed)));
    if (beat && !out.len)
        add_message(stream, &out, json_object());
    stream->writing = out.len > 0;
    if (out.len)
        stream_write(stream->request, out.data, out.len, last ? NULL : drained);
    if (last)
        finish(stream);
}

static void drained(struct request *request)
{
    struct stream *stream = request_kept(request);
    stream->writing = false;
    pump(stream, false);
}

static void beat(evutil_socket_t fd, short what, void *arg)
{
    pump(arg, true);
}

static void log_grew(void *arg)
{
    pump(arg, false);
}

static void seek_tail(struct stream *stream)
{
    stream->job = stream->feed.job_count - 1;
    if (!open_log(stream))
        return;
    int64_t start = max64(0, stream->size - TAIL_REACH), lines = 0;
    auto_free char *bytes = xmalloc(TAIL_REACH);
    int64_t at = max64(0, pread(stream->fd, bytes, (size_t)(stream->size - start), start));
    for (int64_t end = at; at > 0 && stream->tail; at--)
        if (bytes[at - 1] == '\n' && at < end && ++lines == stream->tail)
            break;
    stream->offset = start + at;
}

static bool logs_have_expired(const struct feed *feed)
{
    return feed->job_count && feed_has_ended(feed) &&
           json_get_int(feed->run, "ended_at") <= clock_wall() - controller.model->policy->retention &&
           !logs_exist(feed->run_id);
}

/* A reader who comes back names the job and the offset that it had reached. */
static int seek(struct stream *stream, struct err *err)
{
    const struct feed *feed = &stream->feed;
    const char *job_id = request_arg(stream->request, "job");
    if (stream->logs && !stream->follow && logs_have_expired(feed))
        return err_set(err, ERR_NOT_FOUND,
                       "the logs of run %s are not kept: it ended longer ago than the fleet's `retention`",
                       feed->run_id);
    bool any = false;
    for (size_t i = 0; i < feed->job_count; i++) {
        any |= *feed->jobs[i]->id != '\0';
        stream->job = i;
        if (text_equal(feed->jobs[i]->id, job_id))
            return arg_int(stream->request, "offset", 0, INT64_MAX / 2, &stream->offset, err);
    }
    stream->job = 0;
    if (job_id)
        return err_set(err, ERR_NOT_FOUND, "run %s has no job '%.40s'", feed->run_id, job_id);
    if (!any && (feed->job_count || (feed->choice.attempt && (!stream->follow || feed_has_ended(feed)))))
        return err_set(err, ERR_NOT_FOUND, "run %s has no such %s; `spate show %s` lists them", feed->run_id,
                       feed->job_count ? "rank" : "attempt", feed->run_id);
    if (stream->tail >= 0 && feed->job_count)
        seek_tail(stream);
    return 0;
}

static void changed(struct feed *feed, const struct err *err)
{
    struct stream *stream = container_of(feed, struct stream, feed);
    struct err problem;
    if (stream->started) {
        pump(stream, false);
        return;
    }
    if (!err && stream->left)
        err_set(&problem, ERR_RETRYABLE, "the client has left");
    if (err || stream->left || seek(stream, &problem)) {
        stream_release(stream);
        reply_err(stream->request, err ? err : &problem);
        return;
    }
    stream->started = true;
    stream->job_limit = feed->job_count;
    if (stream->follow && stream->logs)
        stream->watch = log_watch(feed->run_id, log_grew, stream);
    stream->heartbeat = event_new(controller.base, -1, EV_PERSIST, beat, stream);
    event_add(stream->heartbeat, &(struct timeval){ .tv_sec = HEARTBEAT_SECONDS });
    stream_start(stream->request, stream->framed ? "application/octet-stream" : "text/plain; charset=utf-8");
    pump(stream, true);
}

static void client_left(struct request *request)
{
    struct stream *stream = request_kept(request);
    if (stream->started && !stream->left)
        finish(stream);
    else
        stream->left = true;
}

static void found(struct request *request, struct run *run)
{
    struct stream *stream = request_kept(request);
    feed_open(&stream->feed, run->id);
}

static void open_stream(struct request *request, bool framed)
{
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){ .request = request, .framed = framed, .follow = framed, .logs = true, .tail = -1 };
    stream->fd = -1;
    stream->feed.changed = changed;
    request_keep(request, stream, stream_free);
    struct job_choice *choice = &stream->feed.choice;
    choice->task = request_arg(request, "task");
    struct err err;
    if (arg_int(request, "attempt", 1, INT32_MAX, &choice->attempt, &err) ||
        arg_int(request, "rank", 0, INT32_MAX, &choice->rank, &err) ||
        arg_int(request, "tail", 0, INT32_MAX, &stream->tail, &err) ||
        arg_switch(request, "follow", &stream->follow, &err) || arg_switch(request, "logs", &stream->logs, &err)) {
        reply_err(request, &err);
        return;
    }
    request_on_leave(request, client_left);
    run_lookup(request, found);
}

static void stream_text(struct request *request)
{
    open_stream(request, false);
}

static void stream_frames(struct request *request)
{
    open_stream(request, true);
}

API_ROUTES({ "GET", "/v1/runs/{id}/logs", ROLE_VIEWER, stream_text },
           { "GET", "/v1/runs/{id}/stream", ROLE_VIEWER, stream_frames })
