/*
 * The file's size is the truth about a log: a worker writes only the bytes that extend it, and whenever the agent is
 * at another offset it is told to follow from there. The agent keeps the log until its job is forgotten, so whatever
 * is dropped here comes again. One worker at a time serves a log, and what arrives meanwhile shares the next write.
 */
#include "controller/logs.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "agents/protocol.h"
#include "common/fs.h"
#include "common/log.h"
#include "common/mem.h"
#include "controller/controller.h"
#include "controller/timer.h"

enum { RETRY_MS = 1000, WAITING_MAX = 2 * LOG_WINDOW };

/* The worker's, while the log is busy. */
struct log_write {
    char *path;
    struct buf bytes;
    int64_t offset;
    int64_t sync_from; /* the size from which the file is synced, or NEVER */
    int64_t size;      /* of the file, afterwards */
    bool grew, synced, failed;
    struct err err;
};

struct job_log {
    char job_id[KEY_TEXT], run_id[ID_TEXT], node_id[ID_TEXT];
    struct buf waiting; /* the bytes just before `expected` */
    int64_t expected;   /* the offset of the next byte that is new to us */
    int64_t heard;      /* the end of the agent's last frame, which is less while it repeats itself */
    bool must_follow;   /* the agent has to be told where to go on */
    bool resyncing;     /* it has been, and frames from before may still come */
    bool busy, again, dropped;
    int64_t whole_size;
    void (*whole)(const char *job_id);
    struct event *retry; /* after a write failed */
    struct log_write write;
};

struct log_watch {
    char run_id[ID_TEXT];
    struct event *wake;
    void (*grew)(void *arg);
    void *arg;
    LIST_ENTRY(log_watch) in_watches;
};

static struct map logs; /* by job */
static LIST_HEAD(, log_watch) watches;

static void save(struct job_log *log);

char *log_path(const char *run_id, const char *job_id)
{
    return xasprintf("%s/logs/%s/%s.log", controller.home, run_id, job_id);
}

bool logs_exist(const char *run_id)
{
    auto_free char *folder = xasprintf("%s/logs/%s", controller.home, run_id);
    return fs_exists(folder);
}

static void on_watch_woken(evutil_socket_t fd, short what, void *arg)
{
    struct log_watch *watch = arg;
    watch->grew(watch->arg);
}

struct log_watch *log_watch(const char *run_id, void (*grew)(void *arg), void *arg)
{
    struct log_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct log_watch){ .wake = evtimer_new(controller.base, on_watch_woken, watch), grew, arg };
    TEXT_COPY(watch->run_id, run_id);
    LIST_INSERT_HEAD(&watches, watch, in_watches);
    return watch;
}

void log_unwatch(struct log_watch *watch)
{
    if (!watch)
        return;
    LIST_REMOVE(watch, in_watches);
    event_free(watch->wake);
    free(watch);
}

static void wake_watches(const char *run_id)
{
    struct log_watch *watch;
    LIST_FOREACH(watch, &watches, in_watches)
        if (text_equal(watch->run_id, run_id))
            event_active(watch->wake, EV_TIMEOUT, 0);
}

/* A file that is missing and not to be made is -1 with ERR_NOT_FOUND. */
static int open_file(const char *path, bool make, struct err *err)
{
    int flags = O_WRONLY | O_APPEND | O_CLOEXEC | (make ? O_CREAT : 0);
    int fd = open(path, flags, 0600);
    if (fd < 0 && errno == ENOENT && make) {
        auto_free char *copy = xstrdup(path);
        if (fs_make_folders(dirname(copy), 0700, err) < 0)
            return -1;
        fd = open(path, flags, 0600);
    }
    return fd < 0 ? err_sys(err, "open %s", path) : fd;
}

static int extend_file(int fd, struct log_write *write)
{
    int64_t end = min64(write->offset + (int64_t)write->bytes.len, LOG_STORED_MAX);
    if (write->offset > write->size || end <= write->size)
        return 0;
    write->grew = true;
    if (fs_write_all(fd, write->bytes.data + (write->size - write->offset), (size_t)(end - write->size)) < 0)
        return -1;
    write->size = end;
    if (end < LOG_STORED_MAX)
        return 0;
    auto_free char *notice =
        xasprintf("\nspate: this log reached its limit of %s; the rest is not kept\n", show_size(LOG_STORED_MAX).text);
    return fs_write_all(fd, notice, strlen(notice));
}

static int write_file(struct log_write *write, struct err *err)
{
    auto_close int fd = open_file(write->path, write->bytes.len > 0, err);
    if (fd < 0) {
        write->size = 0;
        write->synced = write->sync_from == 0;
        return !write->bytes.len && err->kind == ERR_NOT_FOUND ? 0 : -1;
    }
    write->size = lseek(fd, 0, SEEK_END);
    if (write->size < 0 || extend_file(fd, write) < 0)
        return err_sys(err, "write %s", write->path);
    if (write->size < write->sync_from)
        return 0;
    if (fdatasync(fd) < 0)
        return err_sys(err, "sync %s", write->path);
    auto_free char *copy = xstrdup(write->path);
    char *folder = dirname(copy);
    write->synced = fs_sync_folder(folder, err) == 0 && fs_sync_folder(dirname(folder), err) == 0;
    return write->synced ? 0 : -1;
}

static void write_on_worker(void *arg)
{
    struct log_write *write = &((struct job_log *)arg)->write;
    write->grew = write->synced = false;
    write->failed = write_file(write, &write->err) < 0;
}

/* Forgets all that came from the node's present link. */
static void drop(struct job_log *log)
{
    buf_free(&log->waiting);
    event_drop(&log->retry);
    log->whole = NULL;
    log->again = log->must_follow = log->resyncing = false;
    log->dropped = true;
    if (log->busy)
        return;
    map_remove(&logs, log->job_id);
    buf_free(&log->write.bytes);
    free(log->write.path);
    free(log);
}

static void tell_agent(const struct job_log *log, const char *op, int64_t offset)
{
    auto_json json_t *message = json_pack("{ss ss sI}", "op", op, "job", log->job_id, "offset", (json_int_t)offset);
    const struct rank *rank = map_get(&controller.model->ranks, log->job_id);
    if (rank && text_equal(op, "follow"))
        json_set_int(message, "metrics", rank->points);
    node_send(log->node_id, message);
}

static void on_retry(evutil_socket_t fd, short what, void *arg)
{
    save(arg);
}

/* The bytes that could not be written are asked for again, a while later. */
static void retry_later(struct job_log *log)
{
    if (!log->retry) {
        log_error("%s; the node keeps the log meanwhile", log->write.err.msg);
        log->retry = evtimer_new(controller.base, on_retry, log);
    }
    log->must_follow = true;
    timer_after(log->retry, RETRY_MS);
}

static void acknowledge(struct job_log *log)
{
    const struct log_write *write = &log->write;
    bool astray = write->bytes.len && (write->size < write->offset || write->size > log->expected);
    if (write->size >= LOG_STORED_MAX && !log->must_follow)
        return;
    if (log->must_follow || astray) {
        buf_free(&log->waiting);
        log->expected = write->size;
        log->heard = 0;
        log->must_follow = false;
        log->resyncing = true;
        tell_agent(log, "follow", write->size);
    } else if (log->heard) {
        tell_agent(log, "logged", min64(write->size, log->heard));
    }
}

static void on_written(void *arg)
{
    struct job_log *log = arg;
    const struct log_write *write = &log->write;
    log->busy = false;
    if (write->grew)
        wake_watches(log->run_id);
    if (log->dropped) {
        drop(log);
        return;
    }
    if (write->failed) {
        retry_later(log);
        return;
    }
    if (write->grew)
        event_drop(&log->retry);
    acknowledge(log);
    void (*whole)(const char *) = write->synced && write->size >= log->whole_size ? steal(log->whole) : NULL;
    char job_id[KEY_TEXT];
    TEXT_COPY(job_id, log->job_id);
    if (log->again)
        save(log);
    else
        buf_free(&log->write.bytes);
    if (whole)
        whole(job_id);
}

static void save(struct job_log *log)
{
    log->again = log->busy;
    if (log->busy || (log->retry && evtimer_pending(log->retry, NULL)))
        return;
    struct log_write *write = &log->write;
    struct buf spare = write->bytes;
    write->bytes = log->waiting;
    log->waiting = spare;
    buf_drop(&log->waiting, log->waiting.len);
    write->offset = log->expected - (int64_t)write->bytes.len;
    write->sync_from = log->whole ? log->whole_size : NEVER;
    log->busy = true;
    worker_run(write_on_worker, on_written, log);
}

/* NULL unless the job is on that node. */
static struct job_log *find(const char *node_id, const char *job_id)
{
    const struct rank *rank = job_id ? map_get(&controller.model->ranks, job_id) : NULL;
    if (!rank || rank->state == RANK_DONE || !text_equal(rank->node_id, node_id))
        return NULL;
    struct job_log *log = map_get(&logs, job_id);
    if (!log) {
        log = xcalloc(1, sizeof *log);
        TEXT_COPY(log->job_id, rank->id);
        TEXT_COPY(log->run_id, rank->run_id);
        TEXT_COPY(log->node_id, rank->node_id);
        log->write.path = log_path(log->run_id, log->job_id);
        map_put(&logs, log->job_id, log);
    }
    log->dropped = false;
    return log;
}

void log_when_whole(const char *node_id, const char *job_id, int64_t size, void (*done)(const char *job_id))
{
    struct job_log *log = find(node_id, job_id);
    if (!log)
        return;
    log->whole_size = clamp64(size, 0, LOG_STORED_MAX);
    log->whole = done;
    save(log);
}

static void take_bytes(struct job_log *log, int64_t offset, const char *bytes, size_t length)
{
    int64_t known = log->expected - offset;
    if (log->must_follow || (log->resyncing && known < 0))
        return;
    log->resyncing = false;
    log->heard = offset + (int64_t)length;
    if (known < 0 || known > WAITING_MAX || log->waiting.len >= WAITING_MAX) {
        log->must_follow = true;
    } else if (known < (int64_t)length) {
        buf_add(&log->waiting, bytes + known, length - (size_t)known);
        log->expected = log->heard;
    }
    save(log);
}

static void on_frame(const char *node_id, const struct frame *frame)
{
    uint64_t wire;
    if (frame->type != FRAME_LOG || !frame->length)
        return;
    size_t id_length = (uint8_t)frame->payload[0], header = 1 + id_length + sizeof wire;
    if (id_length >= KEY_TEXT || frame->length <= header)
        return;
    char job_id[KEY_TEXT] = "";
    memcpy(job_id, frame->payload + 1, id_length);
    memcpy(&wire, frame->payload + 1 + id_length, sizeof wire);
    struct job_log *log = be64toh(wire) < LOG_STORED_MAX ? find(node_id, job_id) : NULL;
    if (log)
        take_bytes(log, (int64_t)be64toh(wire), frame->payload + header, frame->length - header);
}

static void on_link_up(const char *node_id, const json_t *welcome)
{
    size_t i;
    const json_t *report;
    json_array_foreach(json_object_get(welcome, "jobs"), i, report) {
        struct job_log *log = find(node_id, json_get_text(report, "job"));
        if (log) {
            log->must_follow = true;
            save(log);
        }
    }
}

/* Of one node, or with NULL of all. */
static void drop_all(const char *node_id)
{
    auto_strings struct strings jobs = { 0 };
    const struct job_log *log;
    MAP_FOREACH(log, &logs)
        if (!node_id || text_equal(log->node_id, node_id))
            strings_add(&jobs, log->job_id);
    for (size_t i = 0; i < jobs.count; i++)
        drop(map_get(&logs, jobs.items[i]));
}

static void on_committed(const struct batch *batch)
{
    for (size_t i = 0; i < batch->effect_count; i++) {
        struct job_log *log = batch->effects[i].kind == EFFECT_FORGET ? map_get(&logs, batch->effects[i].job) : NULL;
        if (log)
            drop(log);
    }
}

static void stop(void)
{
    drop_all(NULL);
}

SERVICE(.name = "logs", .stop = stop, .committed = on_committed, .link_up = on_link_up, .link_down = drop_all,
        .frame = on_frame)
