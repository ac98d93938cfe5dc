/* Calls to the controller block, so each direction has a process and a connection of its own. */
#include "cli/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/client.h"
#include "common/fs.h"
#include "common/mem.h"
#include "common/stream.h"
#include "common/text.h"

enum { RATE_PAUSE_MS = 100 };

struct receiver {
    const struct relay *relay;
    struct buf pending;
    pid_t sender;
    int why_pipe; /* on which the sender says why it gave up */
    json_t *last_word;
};

struct sender {
    const char *id;
    int why_pipe;
    int connection; /* the receiver's */
};

json_t *relay_order(const struct args *args, struct err *err)
{
    static const char *const keys[] = { "task", "rank" };
    auto_json json_t *order = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        int64_t number;
        if (!args_has(args, keys[i]))
            continue;
        if (parse_int(args_get(args, keys[i]), 0, INT32_MAX, &number, err) < 0) {
            err_wrap(err, "--%s", keys[i]);
            return NULL;
        }
        json_set_int(order, keys[i], number);
    }
    return steal(order);
}

__attribute__((noreturn)) static void end_both_directions(const struct sender *sender, const struct err *why)
{
    fs_write_all(sender->why_pipe, why, sizeof *why);
    shutdown(sender->connection, SHUT_RDWR);
    _exit(0);
}

/* Once the stream has ended, the receiver says how. */
static void post(const struct sender *sender, const char *query, const char *bytes, size_t length)
{
    struct err err;
    auto_free char *path = xasprintf("/v1/streams/%s%s", sender->id, query);
    do {
        if (client_call(&(struct call){ "POST", path, .body = bytes, .length = length, .patience = NEVER }, &err) >= 0)
            return;
        /* Only a request that the rate limit turned away is sure not to have arrived. */
    } while (text_starts(err.msg, "too many requests") && poll(NULL, 0, RATE_PAUSE_MS) == 0);
    if (err.kind == ERR_NOT_FOUND)
        _exit(0);
    end_both_directions(sender, &err);
}

static void post_size(const struct sender *sender, int terminal)
{
    struct winsize size;
    if (ioctl(terminal, TIOCGWINSZ, &size) < 0)
        return;
    auto_free char *query = xasprintf("?rows=%u&columns=%u", size.ws_row, size.ws_col);
    post(sender, query, NULL, 0);
}

static bool ends_escape(const char *typed, size_t length)
{
    static const char escape[] = "\r~.";
    static size_t matched = 1; /* the start counts as a new line */
    for (size_t i = 0; i < length && escape[matched]; i++)
        matched = typed[i] == escape[matched] ? matched + 1 : typed[i] == '\r';
    return !escape[matched];
}

__attribute__((noreturn)) static void send_input(const struct relay *relay, const struct sender *sender)
{
    static char bytes[STREAM_WINDOW / 4];
    sigset_t resizes;
    sigemptyset(&resizes);
    sigaddset(&resizes, SIGWINCH);
    sigprocmask(SIG_BLOCK, &resizes, NULL);
    struct pollfd waits[] = { { relay->in, POLLIN }, { relay->terminal ? signalfd(-1, &resizes, 0) : -1, POLLIN } };
    if (relay->terminal)
        post_size(sender, relay->in);
    for (ssize_t got = 1; got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));) {
        poll(waits, COUNT(waits), -1);
        if (waits[1].revents && read(waits[1].fd, bytes, sizeof(struct signalfd_siginfo)) > 0)
            post_size(sender, relay->in);
        if (!waits[0].revents || (got = read(relay->in, bytes, sizeof bytes)) <= 0)
            continue;
        if (relay->terminal && ends_escape(bytes, (size_t)got))
            end_both_directions(sender, &(struct err){ ERR_CONFLICT });
        post(sender, "", bytes, (size_t)got);
    }
    post(sender, "?end=1", NULL, 0);
    _exit(0);
}

static int start_sender(struct receiver *receiver, const char *id, struct err *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(err, "make a pipe");
    receiver->why_pipe = ends[0];
    auto_close int write_end = ends[1];
    pid_t parent = getpid();
    receiver->sender = fork();
    if (receiver->sender)
        return receiver->sender < 0 ? err_sys(err, "start a process") : 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(0);
    send_input(receiver->relay, &(struct sender){ id, write_end, client_detach() });
}

/* True when it had given up, and `why` is set. */
static bool end_sender(const struct receiver *receiver, struct err *why)
{
    auto_close int why_pipe = receiver->why_pipe;
    if (receiver->sender <= 0)
        return false;
    kill(receiver->sender, SIGKILL);
    waitpid(receiver->sender, NULL, 0);
    return read(why_pipe, why, sizeof *why) > 0;
}

static int take_opened(struct receiver *receiver, const struct frame *message, struct err *err)
{
    auto_json json_t *place = json_loadb(message->payload, message->length, 0, NULL);
    const char *id = json_get_text(place, "id");
    if (!id || receiver->sender)
        return client_garbled(err);
    if (start_sender(receiver, id, err) < 0)
        return -1;
    if (receiver->relay->opened)
        receiver->relay->opened(place);
    return 0;
}

static int take_message(struct receiver *receiver, const struct frame *message, struct err *err)
{
    int out = message->type == STREAM_ERRORS ? STDERR_FILENO : receiver->relay->out;
    switch (message->type) {
    case STREAM_OPENED:
        return take_opened(receiver, message, err);
    case STREAM_DATA:
    case STREAM_ERRORS:
        return fs_write_all(out, message->payload, message->length) < 0 ? err_sys(err, "write the job's output") : 0;
    case STREAM_END:
        shutdown(out, SHUT_WR);
        return 0;
    case STREAM_CLOSE:
        json_decref(receiver->last_word);
        receiver->last_word = json_loadb(message->payload, message->length, 0, NULL);
        return 0;
    default:
        return 0;
    }
}

static int take_bytes(void *arg, const char *bytes, size_t length, struct err *err)
{
    struct receiver *receiver = arg;
    struct buf *pending = &receiver->pending;
    struct frame message;
    size_t used = 0;
    int found;
    buf_add(pending, bytes, length);
    while ((found = frame_parse(pending->data + used, pending->len - used, &message, err)) > 0) {
        if (take_message(receiver, &message, err) < 0)
            return -1;
        used += FRAME_HEADER + message.length;
    }
    buf_drop(pending, used);
    return found;
}

int relay_run(const struct relay *relay, struct err *err)
{
    struct receiver receiver = { relay, .why_pipe = -1 };
    auto_free char *path = run_path(relay->run, "/streams");
    auto_free char *body = json_dumps(relay->order, JSON_COMPACT);
    struct call call = { "POST", path, "application/json", body, strlen(body), .take = take_bytes, .arg = &receiver };
    int status = client_call(&call, err);
    if (end_sender(&receiver, err))
        status = -1;
    buf_free(&receiver.pending);
    auto_json json_t *last_word = receiver.last_word;
    if (!last_word)
        return status < 0 ? -1 : err_set(err, ERR_RETRYABLE, "the controller ended the stream");
    if (json_get_text(last_word, "error"))
        return err_set(err, ERR_CONFLICT, "%s", json_get_text(last_word, "error"));
    return (int)clamp64(json_get_int(last_word, "exit_code"), 0, UINT8_MAX);
}
