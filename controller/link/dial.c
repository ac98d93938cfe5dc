/*
 * Two sockets race: a patient one, which succeeds however long the round trip is, and a fresh one that is replaced
 * again and again, moving through the host's addresses.
 */
#include "controller/link/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/mem.h"
#include "common/text.h"
#include "common/thread.h"
#include "controller/timer.h"

enum { ADDRESSES_MAX = 6, EAGER_MS = 300, CALM_MS = 2000, PATIENCE_MS = 10000 };

struct answer {
    int code; /* of getaddrinfo() */
    size_t count;
    struct sockaddr_in6 addresses[ADDRESSES_MAX]; /* IPv4 ones fit too */
};

struct question {
    char host[256], port[12];
    int reply_fd;
};

struct dial {
    struct event_base *base;
    struct question question;
    struct answer answer;
    struct event *resolving, *patient, *fresh, *timer;
    size_t knocks, failures;
    ms_t interval, waited;
    dial_done_fn *done;
    void *arg;
};

static void knock(struct dial *dial);

static void resolve(const struct question *question, int flags, struct answer *answer)
{
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags }, *found = NULL;
    answer->code = getaddrinfo(question->host, question->port, &hints, &found);
    for (const struct addrinfo *at = found; at && answer->count < ADDRESSES_MAX; at = at->ai_next)
        if (at->ai_addrlen <= sizeof answer->addresses[0])
            memcpy(&answer->addresses[answer->count++], at->ai_addr, at->ai_addrlen);
    if (found)
        freeaddrinfo(found);
}

/* On a thread of its own that nobody waits for: a resolver cannot be interrupted, and would hold a worker. */
static void *resolve_and_reply(void *arg)
{
    auto_free struct question *question = arg;
    struct answer answer = { 0 };
    resolve(question, 0, &answer);
    send(question->reply_fd, &answer, sizeof answer, MSG_NOSIGNAL);
    close(question->reply_fd);
    return NULL;
}

static void hang_up(struct event **socket_event)
{
    int fd = *socket_event ? event_get_fd(*socket_event) : -1;
    event_drop(socket_event);
    if (fd >= 0)
        close(fd);
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    hang_up(&dial->resolving);
    hang_up(&dial->patient);
    hang_up(&dial->fresh);
    event_free(dial->timer);
    free(dial);
}

static void finish(struct dial *dial, int fd, const struct err *err)
{
    dial_done_fn *done = dial->done;
    void *arg = dial->arg;
    dial_cancel(dial);
    done(arg, fd, err);
}

static void give_up(struct dial *dial, const char *cause)
{
    struct err err;
    err_set(&err, ERR_RETRYABLE,
            "cannot reach %s port %s: %s. If the machine has finished booting, check that its firewall lets SSH in",
            dial->question.host, dial->question.port, cause);
    finish(dial, -1, &err);
}

static void knock_failed(struct dial *dial, int code)
{
    if (++dial->failures >= dial->answer.count && !dial->patient && !dial->fresh)
        give_up(dial, strerror(code));
    else if (dial->knocks < dial->answer.count)
        timer_after(dial->timer, 0);
    else if (dial->answer.count == 1)
        give_up(dial, strerror(code));
}

static void on_connected(evutil_socket_t fd, short what, void *arg)
{
    struct dial *dial = arg;
    struct event **slot = dial->patient && event_get_fd(dial->patient) == fd ? &dial->patient : &dial->fresh;
    int code = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
    if (code) {
        hang_up(slot);
        knock_failed(dial, code);
        return;
    }
    event_drop(slot);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    finish(dial, fd, NULL);
}

static void knock(struct dial *dial)
{
    const struct sockaddr_in6 *address = &dial->answer.addresses[dial->knocks++ % dial->answer.count];
    struct event **slot = dial->patient ? &dial->fresh : &dial->patient;
    hang_up(slot);
    timer_after(dial->timer, dial->interval);
    int fd = socket(address->sin6_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    socklen_t size = address->sin6_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof *address;
    if (fd < 0 || (connect(fd, (const struct sockaddr *)address, size) < 0 && errno != EINPROGRESS)) {
        int code = errno;
        close_indirect(&fd);
        knock_failed(dial, code);
        return;
    }
    *slot = event_new(dial->base, fd, EV_WRITE, on_connected, dial);
    event_add(*slot, NULL);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct dial *dial = arg;
    if (dial->knocks >= dial->answer.count)
        dial->waited += dial->interval;
    if (dial->waited >= PATIENCE_MS)
        give_up(dial, "no answer");
    else
        knock(dial);
}

static void on_resolved(evutil_socket_t fd, short what, void *arg)
{
    struct dial *dial = arg;
    bool whole = recv(fd, &dial->answer, sizeof dial->answer, MSG_DONTWAIT) == sizeof dial->answer;
    hang_up(&dial->resolving);
    if (whole && dial->answer.count) {
        knock(dial);
        return;
    }
    struct err err;
    err_set(&err, ERR_RETRYABLE, "cannot find the host %s: %s. Check this machine's DNS", dial->question.host,
            gai_strerror(whole ? dial->answer.code : EAI_FAIL));
    finish(dial, -1, &err);
}

static int ask_resolver(struct dial *dial, struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(err, "look up %s", dial->question.host);
    dial->resolving = event_new(dial->base, ends[0], EV_READ, on_resolved, dial);
    event_add(dial->resolving, NULL);
    struct question *question = xmalloc(sizeof *question);
    *question = dial->question;
    question->reply_fd = ends[1];
    pthread_t thread;
    int code = thread_start(&thread, resolve_and_reply, question);
    if (code) {
        close(ends[1]);
        free(question);
        return err_set(err, ERR_RETRYABLE, "look up %s: %s", dial->question.host, strerror(code));
    }
    pthread_detach(thread);
    return 0;
}

struct dial *dial_start(struct event_base *base, const char *host, int port, bool eager, dial_done_fn *done, void *arg,
                        struct err *err)
{
    struct dial *dial = xmalloc(sizeof *dial);
    *dial = (struct dial){ .base = base, .interval = eager ? EAGER_MS : CALM_MS, .done = done, .arg = arg };
    dial->timer = evtimer_new(base, on_timer, dial);
    TEXT_COPY(dial->question.host, host);
    snprintf(dial->question.port, sizeof dial->question.port, "%d", port);
    resolve(&dial->question, AI_NUMERICHOST, &dial->answer);
    if (dial->answer.count) {
        timer_after(dial->timer, 0);
    } else if (ask_resolver(dial, err) < 0) {
        dial_cancel(dial);
        return NULL;
    }
    return dial;
}
