#include "common/files/transfer.h"

#include <string.h>
#include <sys/eventfd.h>

#include "common/clock.h"
#include "common/files/lanes.h"
#include "common/mem.h"

/* The serving lane */

static const struct tree *served_tree(struct transfer *transfer, const char *name, struct err *err)
{
    size_t at = 0;
    while (at < PULLS_AT_ONCE - 1 && !text_equal(transfer->served[at].name.text, name))
        at++;
    struct tree tree = transfer->served[at];
    memmove(transfer->served + 1, transfer->served, at * sizeof tree);
    transfer->served[0] = tree;
    if (text_equal(tree.name.text, name))
        return transfer->served;
    tree_free(transfer->served);
    return cas_read_tree(transfer->cas, name, transfer->served, err) < 0 ? NULL : transfer->served;
}

static int answer(struct transfer *transfer, const struct letter *letter, struct buf *reply, struct err *err)
{
    struct ask ask;
    if (ask_parse(letter->bytes.data, letter->bytes.len, &ask, err) < 0)
        return -1;
    if (letter->kind == LETTER_DENIED_ASK)
        return err_set(err, ERR_DENIED, "the files %.12s belong to no job of this node", ask.tree.text);
    if (clock_steady() - transfer->touched_at > TOUCH_EVERY_MS) {
        transfer->touched_at = clock_steady();
        cas_touch(transfer->cas, ask.tree.text);
    }
    const struct tree *tree = served_tree(transfer, ask.tree.text, err);
    return tree ? serve_from_store(transfer->cas, tree, &ask, reply, err) : -1;
}

static void handle_ask(struct transfer *transfer, struct letter *letter)
{
    struct letter *reply = letter_new(transfer, LETTER_MESSAGE);
    struct err err;
    if (answer(transfer, letter, &reply->bytes, &err) < 0)
        serve_refusal(&err, &reply->bytes);
    lane_pace(&transfer->serving, reply->bytes.len);
    letter_to_caller(transfer, reply);
}

static void forget_served(struct transfer *transfer)
{
    for (size_t i = 0; i < PULLS_AT_ONCE; i++)
        tree_free(&transfer->served[i]);
}

/* The pulling lane */

static void drop_fetch(struct transfer *transfer, struct fetch *fetch)
{
    for (size_t i = 0; i < transfer->flight_count; i++)
        if (transfer->flights[i].fetch == fetch)
            transfer->flights[i].fetch = NULL;
    TAILQ_REMOVE(&transfer->fetches, fetch, in_turn);
    pull_destroy(fetch->pull);
    free(fetch);
}

static void end_fetch(struct transfer *transfer, struct fetch *fetch, const struct err *err)
{
    struct letter *letter = letter_new(transfer, LETTER_PULLED);
    letter->tree = fetch->tree;
    if (err)
        letter->err = *err;
    drop_fetch(transfer, fetch);
    letter_to_caller(transfer, letter);
}

/* Whether it sent an ask or ended. */
static bool advance(struct transfer *transfer, struct fetch *fetch)
{
    struct letter *ask = letter_new(transfer, LETTER_MESSAGE);
    struct err err;
    int asked = pull_ask(fetch->pull, PIECE, &ask->bytes, &err);
    if (asked > 0) {
        transfer->flights[transfer->flight_count].fetch = fetch;
        transfer->flights[transfer->flight_count++].sent_at = clock_steady();
        letter_to_caller(transfer, ask);
        return true;
    }
    letter_recycle(transfer, ask);
    if (asked == 0 && !pull_is_done(fetch->pull))
        return false;
    end_fetch(transfer, fetch, asked < 0 ? &err : NULL);
    return true;
}

/* The oldest few pulls take turns, so a small one does not wait for a large one. */
static void fill_window(struct transfer *transfer)
{
    for (size_t idle = 0; idle < PULLS_AT_ONCE && transfer->flight_count < transfer->window;) {
        struct fetch *fetch = TAILQ_FIRST(&transfer->fetches);
        for (size_t skip = transfer->turn++ % PULLS_AT_ONCE; fetch && skip; skip--)
            fetch = TAILQ_NEXT(fetch, in_turn);
        idle = fetch && advance(transfer, fetch) ? 0 : idle + 1;
    }
}

static void take_reply(struct transfer *transfer, const struct letter *letter)
{
    struct fetch *fetch = transfer->flights[0].fetch;
    bool slow = letter->arrived_at - transfer->flights[0].sent_at > SLOW_REPLY_MS;
    transfer->window = (size_t)clamp64((int64_t)transfer->window + (slow ? -1 : 1), 1, PULL_ASKS_MAX);
    memmove(transfer->flights, transfer->flights + 1, --transfer->flight_count * sizeof transfer->flights[0]);
    struct err err;
    if (fetch && pull_take(fetch->pull, letter->bytes.data, letter->bytes.len, &err) < 0)
        end_fetch(transfer, fetch, &err);
    lane_pace(&transfer->pulling, letter->bytes.len);
}

static bool no_file(void *arg, const struct tree_entry *entry)
{
    return false;
}

static void take_order(struct transfer *transfer, const struct letter *letter)
{
    struct fetch *fetch = TAILQ_FIRST(&transfer->fetches);
    while (fetch && !text_equal(fetch->tree.text, letter->tree.text))
        fetch = TAILQ_NEXT(fetch, in_turn);
    if (fetch && letter->kind == LETTER_CANCEL)
        drop_fetch(transfer, fetch);
    if (fetch || letter->kind == LETTER_CANCEL)
        return;
    fetch = xcalloc(1, sizeof *fetch);
    fetch->tree = letter->tree;
    fetch->pull = pull_create(transfer->cas, letter->tree.text);
    if (transfer->uncached)
        pull_uncached(fetch->pull);
    if (letter->kind == LETTER_PULL_MANIFEST)
        pull_only(fetch->pull, no_file, NULL);
    TAILQ_INSERT_TAIL(&transfer->fetches, fetch, in_turn);
    if (cas_touch(transfer->cas, fetch->tree.text))
        end_fetch(transfer, fetch, NULL);
}

static void handle_pulling(struct transfer *transfer, struct letter *letter)
{
    if (letter->kind == LETTER_MESSAGE)
        take_reply(transfer, letter);
    else
        take_order(transfer, letter);
    fill_window(transfer);
}

static void rest_pulling(struct transfer *transfer)
{
    struct fetch *fetch, *next;
    if (!transfer->closed)
        return;
    TAILQ_FOREACH_SAFE(fetch, &transfer->fetches, in_turn, next)
        drop_fetch(transfer, fetch);
}

/* The caller's side */

struct transfer *transfer_create(struct cas *cas, const struct transfer_hooks *hooks, void *arg, struct err *err)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        err_sys(err, "start a transfer of files");
        return NULL;
    }
    struct transfer *transfer = xmalloc(sizeof *transfer);
    *transfer = (struct transfer){
        .cas = cas_share(cas),
        .wake_fd = fd,
        .users = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .serving = { transfer, handle_ask, forget_served, .wake = PTHREAD_COND_INITIALIZER },
        .pulling = { transfer, handle_pulling, rest_pulling, .wake = PTHREAD_COND_INITIALIZER },
        .hooks = *hooks,
        .arg = arg,
        .window = 2,
    };
    TAILQ_INIT(&transfer->outbox);
    TAILQ_INIT(&transfer->spare);
    TAILQ_INIT(&transfer->serving.inbox);
    TAILQ_INIT(&transfer->pulling.inbox);
    TAILQ_INIT(&transfer->fetches);
    return transfer;
}

void transfer_destroy(struct transfer *transfer)
{
    if (!transfer)
        return;
    struct hash *tree;
    MAP_FOREACH(tree, &transfer->wanted)
        free(tree);
    map_free(&transfer->wanted);
    transfer->closed = true;
    letter_to_lane(&transfer->serving, NULL);
    letter_to_lane(&transfer->pulling, NULL);
    transfer_release(transfer);
}

int transfer_fd(const struct transfer *transfer)
{
    return transfer->wake_fd;
}

static void deliver(struct transfer *transfer, const struct letter *letter)
{
    if (letter->kind == LETTER_PULLED) {
        auto_free struct hash *tree = map_remove(&transfer->wanted, letter->tree.text);
        if (tree)
            transfer->hooks.pulled(transfer->arg, tree->text, letter->err.kind ? &letter->err : NULL);
        return;
    }
    if (letter->bytes.data[0] == MESSAGE_ASK)
        transfer->asks_out++;
    else
        transfer->asks_in--;
    transfer->hooks.send(transfer->arg, letter->bytes.data, letter->bytes.len);
}

void transfer_pump(struct transfer *transfer)
{
    eventfd_t count;
    eventfd_read(transfer->wake_fd, &count);
    transfer->users++;
    while (!transfer->closed) {
        pthread_mutex_lock(&transfer->lock);
        struct letter *letter = letter_take(&transfer->outbox);
        pthread_mutex_unlock(&transfer->lock);
        if (!letter)
            break;
        deliver(transfer, letter);
        letter_recycle(transfer, letter);
    }
    transfer_release(transfer);
}

static void post_message(struct lane *lane, enum letter_kind kind, const void *payload, size_t length)
{
    struct letter *letter = letter_new(lane->transfer, kind);
    buf_add(&letter->bytes, payload, length);
    letter->arrived_at = clock_steady();
    letter_to_lane(lane, letter);
}

int transfer_receive(struct transfer *transfer, const void *payload, size_t length, struct err *err)
{
    struct ask ask;
    if (!length || *(const char *)payload != MESSAGE_ASK) {
        if (!transfer->asks_out || length > ANSWER_HEADER + PIECE)
            return err_set(err, ERR_INVALID, "the other end sent files that were not asked for");
        transfer->asks_out--;
        post_message(&transfer->pulling, LETTER_MESSAGE, payload, length);
        return 0;
    }
    if (ask_parse(payload, length, &ask, err) < 0)
        return -1;
    if (transfer->asks_in == PULL_ASKS_MAX || ask.bytes > PIECE)
        return err_set(err, ERR_INVALID, "the other end asked for more files than the window allows");
    transfer->asks_in++;
    bool allowed = !transfer->hooks.may_serve || transfer->hooks.may_serve(transfer->arg, ask.tree.text);
    post_message(&transfer->serving, allowed ? LETTER_MESSAGE : LETTER_DENIED_ASK, payload, length);
    return 0;
}

static void post_order(struct transfer *transfer, enum letter_kind kind, const struct hash *tree)
{
    struct letter *letter = letter_new(transfer, kind);
    letter->tree = *tree;
    letter_to_lane(&transfer->pulling, letter);
}

static void want(struct transfer *transfer, enum letter_kind kind, const char *tree)
{
    struct hash name;
    TEXT_COPY(name.text, tree);
    if (map_get(&transfer->wanted, name.text))
        return;
    struct hash *wanted = xmalloc(sizeof *wanted);
    *wanted = name;
    map_put(&transfer->wanted, wanted->text, wanted);
    post_order(transfer, kind, wanted);
}

void transfer_pull(struct transfer *transfer, const char *tree)
{
    want(transfer, LETTER_PULL, tree);
}

void transfer_pull_manifest(struct transfer *transfer, const char *tree)
{
    want(transfer, LETTER_PULL_MANIFEST, tree);
}

void transfer_cancel(struct transfer *transfer, const char *tree)
{
    auto_free struct hash *wanted = map_remove(&transfer->wanted, tree);
    if (wanted)
        post_order(transfer, LETTER_CANCEL, wanted);
}

void transfer_uncached(struct transfer *transfer)
{
    transfer->uncached = true;
}

void transfer_limit(struct transfer *transfer, int64_t bytes_per_s)
{
    transfer->limit = max64(0, bytes_per_s);
}
