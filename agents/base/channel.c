#include "agents/base/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agents/protocol.h"
#include "common/mem.h"
#include "common/text.h"

enum { READ_STEP = 64 * 1024, LINE_MAX_BYTES = 2 * FRAME_MAX };

/* Each returns the bytes that it used, or -1 when the stream is broken. */

static ssize_t take_frame(struct channel *channel, char *bytes, size_t length)
{
    struct frame frame;
    struct err err;
    int whole = frame_parse(bytes, length, &frame, &err);
    if (whole <= 0)
        return whole;
    channel->events->frame(channel->arg, &frame);
    return (ssize_t)(FRAME_HEADER + frame.length);
}

static ssize_t take_line(struct channel *channel, char *bytes, size_t length)
{
    char *end = memchr(bytes, '\n', length);
    if (!end)
        return length > LINE_MAX_BYTES ? -1 : 0;
    *end = '\0';
    channel->events->line(channel->arg, bytes);
    return end - bytes + 1;
}

static bool deliver(struct channel *channel)
{
    /* A handler that closes the channel must not free what it is reading. */
    auto_buf struct buf in = channel->in;
    channel->in = (struct buf){ 0 };
    size_t used = 0;
    ssize_t step = 1;
    while (step > 0 && channel->events) {
        step = (channel->events->frame ? take_frame : take_line)(channel, in.data + used, in.len - used);
        used += step > 0 ? (size_t)step : 0;
    }
    if (channel->events && used < in.len) {
        buf_drop(&in, used);
        channel->in = in;
        in = (struct buf){ 0 };
    }
    return step >= 0;
}

/* False when nothing more can be read now. */
static bool read_some(struct channel *channel)
{
    ssize_t got = read(channel->in_fd, buf_room(&channel->in, READ_STEP), READ_STEP);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    buf_grew(&channel->in, got > 0 ? (size_t)got : 0);
    if (got > 0 && deliver(channel))
        return channel_is_open(channel);
    void (*ended)(void *arg) = channel->events->ended;
    channel_close(channel);
    ended(channel->arg);
    return false;
}

static void on_readable(void *arg)
{
    read_some(arg);
}

void channel_catch_up(struct channel *channel)
{
    for (bool more = channel_is_open(channel); more;)
        more = read_some(channel);
}

/*
 * What cannot be written any more is dropped: the reading side notices that the other end is gone. A pipe takes little
 * at a time, so the rest moves to the front only once it is no longer than what has gone.
 */
static void write_some(struct channel *channel)
{
    ssize_t wrote = write(channel->out_fd, channel->out.data + channel->sent, channel_backlog(channel));
    if (wrote < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    channel->sent = wrote < 0 ? channel->out.len : channel->sent + (size_t)wrote;
    if (channel->sent < channel_backlog(channel))
        return;
    buf_drop(&channel->out, channel->sent);
    channel->sent = 0;
    if (!channel->out.len)
        buf_free(&channel->out);
}

static void on_writable(void *arg)
{
    struct channel *channel = arg;
    write_some(channel);
    if (channel_backlog(channel))
        return;
    watch_stop(&channel->writing);
    if (channel->events->drained)
        channel->events->drained(channel->arg);
}

static void flush(struct channel *channel)
{
    if (channel->writing.events)
        return;
    write_some(channel);
    if (channel_backlog(channel))
        watch_start(&channel->writing, channel->out_fd, POLLOUT, on_writable, channel);
}

void channel_open(struct channel *channel, int in_fd, int out_fd, const struct channel_events *events, void *arg)
{
    *channel = (struct channel){ .events = events, .arg = arg, .in_fd = in_fd, .out_fd = out_fd };
    fcntl(in_fd, F_SETFL, O_NONBLOCK);
    if (out_fd >= 0 && out_fd != in_fd)
        fcntl(out_fd, F_SETFL, O_NONBLOCK);
    watch_start(&channel->reading, in_fd, POLLIN, on_readable, channel);
}

void channel_close(struct channel *channel)
{
    if (!channel->events)
        return;
    channel->events = NULL;
    watch_stop(&channel->reading);
    watch_stop(&channel->writing);
    close(channel->in_fd);
    if (channel->out_fd != channel->in_fd)
        close_indirect(&channel->out_fd);
    buf_free(&channel->in);
    buf_free(&channel->out);
    channel->sent = 0;
}

void channel_send(struct channel *channel, uint8_t type, const void *payload, size_t length)
{
    if (!channel->events)
        return;
    char header[FRAME_HEADER];
    frame_header(header, type, length);
    struct iovec parts[] = { { header, sizeof header }, { (void *)payload, length } };
    /* What can go at once is not copied. */
    size_t gone = channel_backlog(channel) ? 0 : (size_t)max64(0, writev(channel->out_fd, parts, COUNT(parts)));
    for (size_t i = 0; i < COUNT(parts); i++) {
        if (gone < parts[i].iov_len)
            buf_add(&channel->out, (const char *)parts[i].iov_base + gone, parts[i].iov_len - gone);
        gone -= gone < parts[i].iov_len ? gone : parts[i].iov_len;
    }
    if (channel_backlog(channel))
        flush(channel);
}

void channel_send_json(struct channel *channel, json_t *message)
{
    auto_free char *text = json_dumps(message, JSON_COMPACT | JSON_REAL_PRECISION(6));
    ensure(text != NULL);
    channel_send(channel, FRAME_CONTROL, text, strlen(text));
    json_decref(message);
}

void channel_send_line(struct channel *channel, json_t *message)
{
    auto_free char *text = json_dumps(message, JSON_COMPACT);
    ensure(text != NULL);
    json_decref(message);
    if (!channel->events)
        return;
    buf_puts(&channel->out, text);
    buf_putc(&channel->out, '\n');
    flush(channel);
}

json_t *control_message(const struct frame *frame)
{
    auto_json json_t *message =
        frame->type == FRAME_CONTROL ? json_loadb(frame->payload, frame->length, 0, NULL) : NULL;
    return json_is_object(message) ? steal(message) : NULL;
}

json_t *message_new(const char *op)
{
    return json_pack("{ss}", "op", op);
}

bool message_is(const json_t *message, const char *op)
{
    return text_equal(json_get_text(message, "op"), op);
}

int64_t message_amount(const json_t *message, const char *key)
{
    return clamp64(json_get_int(message, key), 0, NEVER);
}
