/* The little of HTTP/1.1 that the CLI needs. libcurl takes longer to load than a call takes, and libevent's client
 * cannot use a Unix socket. */
#include "cli/client.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "cli/command.h"
#include "cli/wire.h"
#include "common/env.h"
#include "common/home.h"
#include "common/mem.h"
#include "common/text.h"

enum { INPUT_SIZE = 128 * 1024, ERROR_MAX = 64 * 1024, SMALL_BODY = 16 * 1024, PAGE_ROWS = 2000 };

static struct wire wire = { .fd = -1 };

static struct {
    char bytes[INPUT_SIZE];
    size_t start, end;
} input;

struct answer {
    int status;
    int64_t next;
    int64_t length; /* -1: up to the end of the stream */
    bool chunked, closes;
    struct buf problem; /* the body of an error */
};

const char *client_home(void)
{
    static char *home;
    struct err err;
    if (!home && !(home = home_path(&err)))
        exit(fail(&err));
    return home;
}

bool client_is_remote(void)
{
    const char *url = env_get("SPATE_URL");
    return url != NULL;
}

void client_close(void)
{
    wire_close(&wire);
    input.start = input.end = 0;
}

int client_detach(void)
{
    int fd = wire.fd;
    wire.fd = -1;
    wire.tls = NULL;
    client_close();
    return fd;
}

int client_garbled(struct err *err)
{
    return err_set(err, ERR_FATAL, "the answer from %s is not a Spate controller's; check SPATE_URL", wire.authority);
}

static int cut_short(struct err *err)
{
    return err_set(err, ERR_RETRYABLE, "the controller closed the connection before it had answered");
}

static ssize_t fill(struct err *err)
{
    memmove(input.bytes, input.bytes + input.start, input.end - input.start);
    input.end -= input.start;
    input.start = 0;
    ssize_t got = input.end < INPUT_SIZE ? wire_read(&wire, input.bytes + input.end, INPUT_SIZE - input.end, err)
                                         : client_garbled(err);
    input.end += got > 0 ? (size_t)got : 0;
    return got;
}

/* Valid until the next read. */
static char *read_line(struct err *err)
{
    char *end;
    while (!(end = memmem(input.bytes + input.start, input.end - input.start, "\r\n", 2))) {
        ssize_t got = fill(err);
        if (got == 0)
            cut_short(err);
        if (got <= 0)
            return NULL;
    }
    char *line = input.bytes + input.start;
    *end = '\0';
    input.start = (size_t)(end + 2 - input.bytes);
    return line;
}

static const char *header_value(const char *line, const char *name)
{
    return strncasecmp(line, name, strlen(name)) == 0 ? line + strlen(name) : NULL;
}

static int read_head(struct answer *answer, struct err *err)
{
    const char *line = read_line(err), *value;
    if (!line)
        return -1;
    if (!text_starts(line, "HTTP/1.") || strlen(line) < 12)
        return client_garbled(err);
    answer->status = (int)strtol(line + 9, NULL, 10);
    answer->closes = line[7] == '0';
    while ((line = read_line(err)) && *line) {
        if ((value = header_value(line, "Content-Length:")))
            answer->length = strtoll(value, NULL, 10);
        else if ((value = header_value(line, "Transfer-Encoding:")))
            answer->chunked = strcasestr(value, "chunked");
        else if ((value = header_value(line, "Spate-Next:")))
            answer->next = strtoll(value, NULL, 10);
        else if ((value = header_value(line, "Connection:")))
            answer->closes = strcasestr(value, "close");
    }
    return line ? 0 : -1;
}

static int pass_on(const struct call *call, struct answer *answer, int64_t length, struct err *err)
{
    while (length) {
        ssize_t got = input.start < input.end ? (ssize_t)(input.end - input.start) : fill(err);
        if (got <= 0)
            return got == 0 && length > 0 ? cut_short(err) : (int)got;
        size_t piece = (size_t)(length < 0 ? got : min64(got, length));
        const char *bytes = input.bytes + input.start;
        input.start += piece;
        length -= length > 0 ? (int64_t)piece : 0;
        if (answer->status >= 300)
            buf_add(&answer->problem, bytes, answer->problem.len < ERROR_MAX ? piece : 0);
        else if (call->take && call->take(call->arg, bytes, piece, err))
            return -1;
        else if (!call->take && call->into)
            buf_add(call->into, bytes, piece);
    }
    return 0;
}

static int read_body(const struct call *call, struct answer *answer, struct err *err)
{
    if (answer->status == 204 || text_equal(call->method, "HEAD"))
        return 0;
    if (!answer->chunked)
        return pass_on(call, answer, answer->length, err);
    for (int64_t length = 1; length;) {
        const char *line = read_line(err);
        if (!line)
            return -1;
        if (!isxdigit((unsigned char)*line))
            return client_garbled(err);
        length = strtoll(line, NULL, 16);
        if (pass_on(call, answer, length, err) || !read_line(err))
            return -1;
    }
    return 0;
}

static int send_request(const struct call *call, struct err *err)
{
    auto_buf struct buf head = { 0 };
    buf_printf(&head, "%s %s%s HTTP/1.1\r\nHost: %s\r\nUser-Agent: spate/" SPATE_VERSION "\r\n", call->method,
               wire.prefix, call->path, wire.authority);
    const char *token = getenv("SPATE_TOKEN");
    token = token ? token + strspn(token, " \t\r\n") : "";
    if (*token)
        buf_printf(&head, "Authorization: Bearer %.*s\r\n", (int)strcspn(token, " \t\r\n"), token);
    if (call->length)
        buf_printf(&head, "Content-Type: %s\r\n", call->content_type ? call->content_type : "application/octet-stream");
    if (!text_equal(call->method, "GET"))
        buf_printf(&head, "Content-Length: %zu\r\n", call->length);
    buf_puts(&head, "\r\n");
    size_t joined = call->length <= SMALL_BODY ? call->length : 0;
    if (joined)
        buf_add(&head, call->body, joined);
    return wire_write(&wire, head.data, head.len, err) || wire_write(&wire, call->body, call->length - joined, err);
}

static enum err_kind kind_of(int status)
{
    switch (status) {
    case 400:
    case 413:
    case 422:
        return ERR_INVALID;
    case 401:
    case 403:
        return ERR_DENIED;
    case 404:
        return ERR_NOT_FOUND;
    case 409:
        return ERR_CONFLICT;
    case 507:
        return ERR_NO_SPACE;
    case 429:
    case 502:
    case 503:
    case 504:
        return ERR_RETRYABLE;
    default:
        return ERR_FATAL;
    }
}

static int refused(const struct answer *answer, struct err *err)
{
    auto_json json_t *body = json_loads(buf_text(&answer->problem), 0, NULL);
    const char *message = json_get_text(json_object_get(body, "error"), "message");
    if (message)
        return err_set(err, kind_of(answer->status), "%s", message);
    if (answer->status == 413)
        return err_set(err, ERR_INVALID, "the request is larger than the controller accepts");
    return err_set(err, kind_of(answer->status), "%s answered with HTTP status %d", wire.authority, answer->status);
}

int client_connect(struct err *err)
{
    if (wire.fd >= 0 && wire_is_stale(&wire))
        client_close();
    return wire.fd < 0 ? wire_open(&wire, err) : 0;
}

int client_call(const struct call *call, struct err *err)
{
    if (client_connect(err))
        return -1;
    wire_set_patience(&wire, call->patience ? call->patience : 2 * MINUTE);
    struct answer answer = { .length = -1 };
    /* A server that refuses a large body may answer and hang up before it has all been sent. */
    bool unsent = send_request(call, err) != 0;
    bool broken = (unsent && !wire_is_stale(&wire)) || read_head(&answer, err) || read_body(call, &answer, err);
    if (broken || unsent || answer.closes)
        client_close();
    if (call->next)
        *call->next = answer.next;
    int result = broken ? -1 : answer.status;
    if (answer.status >= 300)
        result = refused(&answer, err);
    buf_free(&answer.problem);
    return result;
}

static json_t *parse_answer(const struct buf *reply, struct err *err)
{
    json_t *answer = reply->len ? json_loadb(reply->data, reply->len, JSON_DECODE_ANY, NULL) : json_null();
    if (!answer)
        client_garbled(err);
    return answer;
}

json_t *client_json(const char *method, const char *path, const json_t *body, struct err *err)
{
    auto_free char *text = body ? json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY) : NULL;
    auto_buf struct buf reply = { 0 };
    struct call call = { method, path, "application/json", text, text ? strlen(text) : 0, .into = &reply };
    return client_call(&call, err) < 0 ? NULL : parse_answer(&reply, err);
}

int client_pages(const char *path, int64_t limit, page_fn *take, void *arg, struct err *err)
{
    int64_t next = 0;
    do {
        auto_buf struct buf address = { 0 };
        auto_buf struct buf page = { 0 };
        buf_puts(&address, path);
        path_add_query(&address, "limit", show_int(min64(limit, PAGE_ROWS)).text);
        path_add_query(&address, "before", next ? show_int(next).text : NULL);
        if (client_call(&(struct call){ "GET", address.data, .into = &page, .next = &next }, err) < 0 ||
            take(arg, &page, err))
            return -1;
        limit -= PAGE_ROWS;
    } while (next && limit > 0);
    return next != 0;
}

static int add_page(void *list, struct buf *page, struct err *err)
{
    auto_json json_t *items = parse_answer(page, err);
    return items ? json_array_extend(list, items) && client_garbled(err) : -1;
}

json_t *client_list(const char *path, int64_t limit, bool *more, struct err *err)
{
    auto_json json_t *list = json_array();
    int result = client_pages(path, limit, add_page, list, err);
    *more = result > 0;
    return result < 0 ? NULL : steal(list);
}

static void add_escaped(struct buf *path, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (isalnum(*at) || strchr("-_.~", *at))
            buf_putc(path, (char)*at);
        else
            buf_printf(path, "%%%02X", *at);
    }
}

void path_add_segment(struct buf *path, const char *text)
{
    buf_putc(path, '/');
    add_escaped(path, text);
}

void path_add_query(struct buf *path, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(path, "%c%s=", strchr(buf_text(path), '?') ? '&' : '?', name);
    add_escaped(path, value);
}

char *run_path(const char *id, const char *rest)
{
    struct buf path = { 0 };
    buf_puts(&path, "/v1/runs");
    path_add_segment(&path, id);
    buf_puts(&path, rest);
    return buf_take(&path);
}
