#include <poll.h>
#include <sys/socket.h>

#include "agents/job/job.h"
#include "common/mem.h"

/* A peer that falls this far behind is dropped, and connects again. */
enum { BACKLOG_MAX = 1 << 20 };

struct peer {
    struct channel channel;
    int64_t log_size, points; /* as last told */
    LIST_ENTRY(peer) link;
};

static LIST_HEAD(, peer) peers;
static struct watch listening;
static void (*take_order)(const json_t *message);

static json_t *status_message(void)
{
    json_set_int(job.report, "log_size", job.log_size);
    json_t *status = json_pack("{ss sO sI sO}", "op", "status", "report", job.report, "points", (json_int_t)job.points,
                               "wants", job.wants);
    if (job.ended_at)
        json_set_int(status, "ended_at", job.ended_at);
    return status;
}

void status_store(void)
{
    auto_json json_t *status = status_message();
    struct err err;
    job_file_store(job.id, "status", status, &err);
}

static void on_frame(void *arg, const struct frame *frame)
{
    auto_json json_t *message = control_message(frame);
    take_order(message);
}

static void on_ended(void *arg)
{
    struct peer *peer = arg;
    LIST_REMOVE(peer, link);
    free(peer);
}

static struct peer *peer_add(int fd)
{
    static const struct channel_events events = { .frame = on_frame, .ended = on_ended };
    struct peer *peer = xcalloc(1, sizeof *peer);
    channel_open(&peer->channel, fd, fd, &events, peer);
    LIST_INSERT_HEAD(&peers, peer, link);
    return peer;
}

static void on_connection(void *arg)
{
    int fd = accept4(listening.fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        channel_send_json(&peer_add(fd)->channel, status_message());
}

void peers_open(int listener, int first, void (*order)(const json_t *message))
{
    take_order = order;
    watch_start(&listening, listener, POLLIN, on_connection, NULL);
    peer_add(first);
}

void peers_send(json_t *message)
{
    struct peer *peer;
    LIST_FOREACH(peer, &peers, link) {
        if (channel_backlog(&peer->channel) < BACKLOG_MAX)
            channel_send_json(&peer->channel, json_incref(message));
        else
            shutdown(peer->channel.in_fd, SHUT_RDWR);
    }
    json_decref(message);
}

void peers_send_status(void)
{
    peers_send(status_message());
}

void peers_send_growth(void)
{
    struct peer *peer;
    LIST_FOREACH(peer, &peers, link) {
        if (channel_backlog(&peer->channel) || (peer->log_size == job.log_size && peer->points == job.points))
            continue;
        peer->log_size = job.log_size;
        peer->points = job.points;
        channel_send_json(&peer->channel, json_pack("{ss sI sI}", "op", "grew", "log_size", (json_int_t)job.log_size,
                                                    "points", (json_int_t)job.points));
    }
}
