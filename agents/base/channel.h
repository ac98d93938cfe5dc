/* A byte stream that never blocks, carrying frames or lines. Zeroed is closed. */
#pragma once

#include "agents/base/loop.h"
#include "common/frame.h"

struct channel_events {
    /* One of these two takes what arrives. It may close the channel, but not free it. */
    void (*frame)(void *arg, const struct frame *frame);
    void (*line)(void *arg, const char *line);
    /* The other end went away or sent nonsense. The channel is closed, and may be freed. */
    void (*ended)(void *arg);
    /* All that had to wait has been written. Optional. */
    void (*drained)(void *arg);
};

struct channel {
    const struct channel_events *events; /* NULL while closed */
    void *arg;
    int in_fd, out_fd;
    struct watch reading, writing;
    struct buf in, out;
    size_t sent; /* of `out` */
};

/* Takes over the descriptors, which may be the same. `out_fd` may be -1. */
void channel_open(struct channel *channel, int in_fd, int out_fd, const struct channel_events *events, void *arg);
void channel_close(struct channel *channel);
/* Handles what has arrived by now, without waiting. */
void channel_catch_up(struct channel *channel);

/* These do nothing on a closed channel. Those that take JSON release it. */
void channel_send(struct channel *channel, uint8_t type, const void *payload, size_t length);
void channel_send_json(struct channel *channel, json_t *message);
void channel_send_line(struct channel *channel, json_t *message);

static inline bool channel_is_open(const struct channel *channel)
{
    return channel->events != NULL;
}

/* The bytes that wait to be written. */
static inline size_t channel_backlog(const struct channel *channel)
{
    return channel->out.len - channel->sent;
}

/* The object in a control frame, or NULL. */
json_t *control_message(const struct frame *frame);
/* A new {"op": op}. */
json_t *message_new(const char *op);
bool message_is(const json_t *message, const char *op);
/* A duration or a size from the other end, held where sums of a few cannot overflow. */
int64_t message_amount(const json_t *message, const char *key);
