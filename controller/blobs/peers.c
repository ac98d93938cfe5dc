#include "controller/blobs/peers.h"

#include "agents/protocol.h"
#include "common/files/transfer.h"
#include "common/log.h"
#include "common/mem.h"
#include "controller/blobs/blobs.h"
#include "controller/blobs/s3.h"
#include "controller/controller.h"

/* Left free for the database and the logs. */
#define KEEP_FREE GIB

struct fetch {
    struct peer *peer;
    struct hash tree;
    bool manifest_only;
    fetched_fn *done;
    void *arg;
    TAILQ_ENTRY(fetch) in_peer;
};

/* Made when a link first moves files, and gone with the link. */
struct peer {
    char node_id[ID_TEXT];
    struct transfer *transfer; /* NULL once it has failed */
    struct err failure;
    struct event *wake;
    struct hash allowed; /* the tree that it last asked for with right */
    TAILQ_HEAD(, fetch) fetches;
};

static struct cas *store;
static struct map peers; /* by node */

struct cas *blobs_store(void)
{
    return store;
}

bool blobs_hold(const char *tree)
{
    return cas_holds(store, tree);
}

/* NULL stands for any tree. */
static bool is_of(const struct fetch *fetch, const char *tree, bool manifest_only)
{
    return (!tree || text_equal(fetch->tree.text, tree)) && (fetch->manifest_only || !manifest_only);
}

static struct fetch *find_fetch(const struct peer *peer, const char *tree, bool manifest_only)
{
    struct fetch *fetch;
    TAILQ_FOREACH(fetch, &peer->fetches, in_peer)
        if (is_of(fetch, tree, manifest_only))
            return fetch;
    return NULL;
}

/* A fetch that a callback starts is left alone. */
static void end_fetches(struct peer *peer, const char *tree, bool manifest_only, const struct err *err)
{
    size_t count = 0;
    struct fetch *fetch;
    TAILQ_FOREACH(fetch, &peer->fetches, in_peer)
        count += is_of(fetch, tree, manifest_only);
    while (count-- && (fetch = find_fetch(peer, tree, manifest_only))) {
        TAILQ_REMOVE(&peer->fetches, fetch, in_peer);
        fetch->done(fetch->arg, err);
        free(fetch);
    }
}

static void send_payload(void *arg, const void *payload, size_t length)
{
    node_send_frame(((struct peer *)arg)->node_id, FRAME_FILES, payload, length);
}

static void on_pulled(void *arg, const char *tree, const struct err *err)
{
    struct peer *peer = arg;
    bool manifest_only = !err && !cas_holds(store, tree);
    end_fetches(peer, tree, manifest_only, err);
    if (manifest_only && find_fetch(peer, tree, false))
        transfer_pull(peer->transfer, tree);
}

bool run_has_tree(const struct run *run, const char *tree)
{
    const char *source;
    json_t *input;
    json_object_foreach(json_object_get(run->lineage, "inputs"), source, input)
        if (text_equal(json_string_value(input), tree))
            return true;
    const struct task *task;
    TAILQ_FOREACH(task, &run->by_state[TASK_ACTIVE], in_state)
        if (text_equal(task->checkpoint, tree) || text_equal(task->older_checkpoint, tree))
            return true;
    for (size_t i = 0; i < run->recipe->spec->steps.count; i++)
        if (run->last_of_step[i] && text_equal(run->last_of_step[i]->outputs, tree))
            return true;
    return text_equal(run->code, tree);
}

static bool may_serve(void *arg, const char *tree)
{
    struct peer *peer = arg;
    const struct node *node = map_get(&controller.model->nodes, peer->node_id);
    for (const struct rank *rank = node ? TAILQ_FIRST(&node->ranks) : NULL;
         rank && !text_equal(peer->allowed.text, tree); rank = TAILQ_NEXT(rank, on_node))
        if (run_has_tree(rank->attempt->task->run, tree))
            TEXT_COPY(peer->allowed.text, tree);
    return text_equal(peer->allowed.text, tree);
}

static void on_wake(evutil_socket_t fd, short what, void *arg)
{
    struct peer *peer = arg;
    if (peer->transfer)
        transfer_pump(peer->transfer);
    else
        end_fetches(peer, NULL, false, &peer->failure);
}

static struct peer *peer_of(const char *node_id)
{
    static const struct transfer_hooks hooks = { send_payload, on_pulled, may_serve };
    struct peer *peer = map_get(&peers, node_id);
    if (peer)
        return peer;
    peer = xcalloc(1, sizeof *peer);
    TEXT_COPY(peer->node_id, node_id);
    TAILQ_INIT(&peer->fetches);
    map_put(&peers, peer->node_id, peer);
    peer->transfer = transfer_create(store, &hooks, peer, &peer->failure);
    if (peer->transfer) /* most checkpoints are never read, and the database needs the memory */
        transfer_uncached(peer->transfer);
    int fd = peer->transfer ? transfer_fd(peer->transfer) : -1;
    peer->wake = event_new(controller.base, fd, fd < 0 ? 0 : EV_READ | EV_PERSIST, on_wake, peer);
    event_add(peer->wake, NULL);
    return peer;
}

struct fetch *fetch_start(const char *node_id, const char *tree, bool manifest_only, fetched_fn *done, void *arg)
{
    struct fetch *fetch = xmalloc(sizeof *fetch);
    *fetch = (struct fetch){ .peer = peer_of(node_id), .manifest_only = manifest_only, .done = done, .arg = arg };
    TEXT_COPY(fetch->tree.text, tree);
    TAILQ_INSERT_TAIL(&fetch->peer->fetches, fetch, in_peer);
    if (fetch->peer->transfer)
        (manifest_only ? transfer_pull_manifest : transfer_pull)(fetch->peer->transfer, tree);
    else
        event_active(fetch->peer->wake, EV_READ, 0);
    return fetch;
}

void fetch_cancel(struct fetch *fetch)
{
    if (!fetch)
        return;
    struct peer *peer = fetch->peer;
    TAILQ_REMOVE(&peer->fetches, fetch, in_peer);
    if (peer->transfer && !find_fetch(peer, fetch->tree.text, false))
        transfer_cancel(peer->transfer, fetch->tree.text);
    free(fetch);
}

static void on_frame(const char *node_id, const struct frame *frame)
{
    struct peer *peer = frame->type == FRAME_FILES ? peer_of(node_id) : NULL;
    if (!peer || !peer->transfer ||
        transfer_receive(peer->transfer, frame->payload, frame->length, &peer->failure) == 0)
        return;
    log_warn("node %s: %s; it moves no files until it connects again", node_id, peer->failure.msg);
    event_del(peer->wake);
    transfer_destroy(steal(peer->transfer));
    event_active(peer->wake, EV_READ, 0);
}

static void on_link_down(const char *node_id)
{
    struct peer *peer = map_remove(&peers, node_id);
    if (!peer)
        return;
    struct err err;
    err_set(&err, ERR_FATAL, "the link to the node broke");
    event_free(peer->wake);
    transfer_destroy(steal(peer->transfer));
    end_fetches(peer, NULL, false, &err);
    free(peer);
}

static int start(struct err *err)
{
    auto_free char *folder = xasprintf("%s/blobs", controller.home);
    store = cas_open(folder, err);
    if (!store)
        return -1;
    cas_keep_free(store, KEEP_FREE);
    cas_read_away_with(store, s3_read);
    return 0;
}

static void stop(void)
{
    while (peers.count) {
        const struct peer *peer = map_next(&peers, &(size_t){ 0 });
        on_link_down(peer->node_id);
    }
    map_free(&peers);
    cas_close(steal(store));
    s3_forget_sessions();
}

SERVICE(.name = "blobs", .start = start, .stop = stop, .link_down = on_link_down, .frame = on_frame)
