#include "agents/init/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agents/base/channel.h"
#include "common/mem.h"
#include "common/stream.h"

struct source {
    int fd; /* -1 once it has ended */
    uint8_t type;
    struct watch watch;
};

static struct {
    const char *shell;
    struct channel agent;
    struct peer peer;
    struct source sources[2];
    struct buf input;
    struct watch writing;
    int64_t untaken;
    int exit_code; /* -1 while the command runs */
    bool opened, input_ends, input_ended, closing;
} self = { .exit_code = -1 };

static void pump(void *arg);

static void hang_up(void *arg)
{
    if (self.peer.pid > 0 && self.exit_code < 0)
        kill(-self.peer.pid, SIGHUP);
    _exit(0);
}

static void on_drained(void *arg)
{
    if (self.closing && !channel_backlog(&self.agent))
        hang_up(NULL);
}

/* Releases the last word. */
static void close_with(json_t *last_word)
{
    auto_free char *text = json_dumps(last_word, JSON_COMPACT);
    json_decref(last_word);
    if (!self.closing)
        channel_send(&self.agent, STREAM_CLOSE, text, strlen(text));
    self.closing = true;
    watch_stop(&self.writing);
    for (size_t i = 0; i < COUNT(self.sources); i++)
        watch_stop(&self.sources[i].watch);
    on_drained(NULL);
}

static void fail_with(const char *why)
{
    close_with(json_pack("{so}", "error", json_text(why)));
}

/* Input that the peer no longer takes is dropped. */
static void write_input(void)
{
    ssize_t wrote = self.input.len ? write(self.peer.input, self.input.data, self.input.len) : 0;
    if (wrote < 0)
        wrote = errno == EAGAIN || errno == EINTR ? 0 : (ssize_t)self.input.len;
    if (wrote) {
        char count[STREAM_NUMBER];
        stream_number_put(count, (uint32_t)wrote);
        channel_send(&self.agent, STREAM_TAKEN, count, sizeof count);
        buf_drop(&self.input, (size_t)wrote);
    }
    watch_stop(&self.writing);
    if (self.input.len) {
        watch_start(&self.writing, self.peer.input, POLLOUT, pump, NULL);
    } else if (self.input_ends && !self.input_ended) {
        self.input_ended = true;
        shutdown(self.peer.input, SHUT_WR);
        close(self.peer.input);
    }
}

/* Once the command has ended, what it left running does not hold the session open. Returns 0 or an errno. */
static int read_source(struct source *source)
{
    static char bytes[STREAM_PIECE];
    watch_stop(&source->watch);
    while (source->fd >= 0 && self.untaken + STREAM_PIECE <= STREAM_WINDOW) {
        ssize_t got = read(source->fd, bytes, sizeof bytes);
        if (got > 0) {
            self.untaken += got;
            channel_send(&self.agent, source->type, bytes, (size_t)got);
        } else if (got < 0 && errno == EAGAIN && self.exit_code < 0) {
            watch_start(&source->watch, source->fd, POLLIN, pump, NULL);
            break;
        } else if (got < 0 && !self.peer.pid) {
            return errno;
        } else {
            source->fd = -1;
            if (!self.peer.pid)
                channel_send(&self.agent, STREAM_END, "", 0);
        }
    }
    return 0;
}

static void pump(void *arg)
{
    if (!self.opened || self.closing)
        return;
    write_input();
    if (read_source(&self.sources[0]) || read_source(&self.sources[1]))
        fail_with("the job reset the connection");
    else if (self.sources[0].fd >= 0 || self.sources[1].fd >= 0)
        return;
    else if (self.exit_code >= 0)
        close_with(json_pack("{si}", "exit_code", self.exit_code));
    else if (!self.peer.pid && self.input_ended)
        close_with(json_object());
}

static void open_peer(const json_t *order)
{
    struct err err;
    if (peer_open(order, self.shell, &self.peer, &err) < 0) {
        fail_with(err.msg);
        return;
    }
    self.opened = true;
    self.sources[0] = (struct source){ self.peer.output, STREAM_DATA };
    self.sources[1] = (struct source){ self.peer.errors, STREAM_ERRORS };
    channel_send(&self.agent, STREAM_OPENED, "{}", 2);
}

static void on_message(void *arg, const struct frame *message)
{
    bool is_json = message->type == STREAM_OPEN || message->type == STREAM_RESIZE;
    auto_json json_t *value = is_json ? json_loadb(message->payload, message->length, 0, NULL) : NULL;
    if (message->type == STREAM_OPEN && !self.opened && !self.closing)
        open_peer(value);
    else if (message->type == STREAM_RESIZE && self.opened)
        peer_resize(&self.peer, value);
    else if (message->type == STREAM_DATA && !self.input_ends)
        buf_add(&self.input, message->payload, message->length);
    else if (message->type == STREAM_END)
        self.input_ends = true;
    else if (message->type == STREAM_TAKEN)
        self.untaken -= stream_number_get(message);
    pump(NULL);
}

static void on_reaped(pid_t pid, int code)
{
    if (pid == self.peer.pid)
        self.exit_code = code;
    pump(NULL);
}

static void on_terminated(void)
{
    fail_with("the job has ended");
    hang_up(NULL);
}

void session_main(const char *shell)
{
    static const struct channel_events events = { .frame = on_message, .ended = hang_up, .drained = on_drained };
    self.shell = shell;
    loop_open(on_terminated, on_reaped);
    channel_open(&self.agent, STDIN_FILENO, STDIN_FILENO, &events, NULL);
    for (;;)
        loop_turn();
}
