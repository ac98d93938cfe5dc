#include "common/files/pull.h"

#include <endian.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/files/intake.h"
#include "common/map.h"
#include "common/mem.h"

enum {
    RESUMABLE = 1 << 20, /* smaller files start again after a break */
    ROUNDS_MAX = 3,      /* a round is repeated when a resumed file was damaged, or a sweep took something away */
    DISK_BLOCK = 4096,
};

enum phase { PHASE_NEW, PHASE_MANIFEST, PHASE_CONTENT, PHASE_DONE };

struct want {
    uint32_t entry;
    int64_t asked;       /* up to this offset */
    struct draft *draft; /* NULL before its first byte */
    bool resumed;
};

struct pull {
    struct intake intake;
    struct hash name;
    enum phase phase;
    struct buf manifest;
    int64_t manifest_size, manifest_asked; /* the size is 0 until the first answer */
    struct tree tree;
    bool (*wanted)(void *arg, const struct tree_entry *entry);
    void *wanted_arg;
    bool distrusts, uncached;
    bool *declined; /* for each entry */
    struct want *wants;
    size_t want_count, asking, taking;
    size_t open[PULL_ASKS_MAX]; /* the bytes of each ask that has no reply yet, oldest first */
    size_t open_count;
    int rounds;
    ms_t marked_at;
    struct pull_progress progress;
};

struct pull *pull_create(struct cas *cas, const char *tree)
{
    struct pull *pull = xcalloc(1, sizeof *pull);
    pull->intake.cas = cas_share(cas);
    if (hash_is_valid(tree))
        TEXT_COPY(pull->name.text, tree);
    return pull;
}

void pull_destroy(struct pull *pull)
{
    if (!pull)
        return;
    struct err err;
    for (size_t i = 0; i < pull->want_count; i++)
        draft_leave(pull->intake.cas, pull->wants[i].draft);
    intake_commit(&pull->intake, &err);
    intake_free(&pull->intake);
    cas_close(pull->intake.cas);
    buf_free(&pull->manifest);
    tree_free(&pull->tree);
    free(pull->declined);
    free(pull->wants);
    free(pull);
}

void pull_only(struct pull *pull, bool (*wanted)(void *arg, const struct tree_entry *entry), void *arg)
{
    pull->wanted = wanted;
    pull->wanted_arg = arg;
}

void pull_distrust(struct pull *pull)
{
    pull->distrusts = true;
}

void pull_uncached(struct pull *pull)
{
    pull->uncached = true;
}

bool pull_is_done(const struct pull *pull)
{
    return pull->phase == PHASE_DONE;
}

const struct tree *pull_tree(const struct pull *pull)
{
    return &pull->tree;
}

struct pull_progress pull_progress(const struct pull *pull)
{
    return pull->progress;
}

static int finish_file(struct pull *pull, struct want *want, struct err *err)
{
    const struct tree_entry *entry = &pull->tree.entries[want->entry];
    struct draft *draft = steal(want->draft);
    if (text_equal(draft_hash(draft).text, entry->hash))
        return intake_add(&pull->intake, draft, entry->hash, err);
    draft_discard(pull->intake.cas, draft);
    return want->resumed ? 0 : err_set(err, ERR_CONFLICT, "the content of %s does not match its hash", entry->path);
}

static int want_file(struct pull *pull, uint32_t index, struct err *err)
{
    struct cas *cas = pull->intake.cas;
    const struct tree_entry *entry = &pull->tree.entries[index];
    struct want want = { .entry = index };
    if (entry->size >= RESUMABLE)
        want.draft = draft_resume(cas, entry->hash, entry->size);
    want.resumed = want.draft != NULL;
    want.asked = want.draft ? want.draft->size : 0;
    if (want.asked == entry->size) {
        want.draft = want.draft ? want.draft : draft_create(cas, NULL, err);
        return want.draft ? finish_file(pull, &want, err) : -1;
    }
    pull->wants[pull->want_count++] = want;
    pull->progress.missing += entry->size - want.asked;
    return 0;
}

static bool is_stored(const struct pull *pull, const struct tree_entry *file)
{
    const struct cas *cas = pull->intake.cas;
    return cas_has(cas, file->hash, file->size) && !(pull->distrusts && cas_holds(cas, file->hash));
}

static int find_missing(struct pull *pull, struct err *err)
{
    struct map seen = { 0 };
    int result = 0;
    pull->wants = xrealloc(pull->wants, pull->tree.files + 1, sizeof *pull->wants);
    pull->want_count = pull->asking = pull->taking = 0;
    for (uint32_t i = 0; result == 0 && i < pull->tree.count; i++) {
        struct tree_entry *entry = &pull->tree.entries[i];
        if (entry->kind != ENTRY_FILE || pull->declined[i] || map_get(&seen, entry->hash) || is_stored(pull, entry))
            continue;
        map_put(&seen, entry->hash, entry);
        result = want_file(pull, i, err);
    }
    map_free(&seen);
    return result;
}

static int store_manifest(struct pull *pull, struct err *err)
{
    const struct buf *manifest = &pull->tree.manifest;
    if (!cas_has(pull->intake.cas, pull->name.text, (int64_t)manifest->len) &&
        intake_add_bytes(&pull->intake, manifest->data, manifest->len, pull->name.text, err) < 0)
        return -1;
    return intake_commit(&pull->intake, err);
}

/* With its manifest stored and marked, a sweep leaves the content of an unfinished tree alone. */
static int begin_content(struct pull *pull, struct err *err)
{
    struct cas *cas = pull->intake.cas;
    const struct tree *tree = &pull->tree;
    pull->phase = PHASE_CONTENT;
    pull->declined = xcalloc(tree->count + 1, sizeof *pull->declined);
    for (size_t i = 0; pull->wanted && i < tree->count; i++)
        pull->declined[i] = tree->entries[i].kind == ENTRY_FILE && !pull->wanted(pull->wanted_arg, &tree->entries[i]);
    auto_close int hold = cas_hold_sweep(cas, err);
    if (hold < 0 || find_missing(pull, err) < 0 || cas_mark_arriving(cas, pull->name.text, err) < 0)
        return -1;
    pull->marked_at = clock_steady();
    if ((pull->progress.missing >= RESUMABLE || pull->wanted) && store_manifest(pull, err) < 0)
        return -1;
    return cas_check_room(cas, pull->progress.missing + (int64_t)pull->want_count * DISK_BLOCK, err);
}

static int begin(struct pull *pull, struct err *err)
{
    if (!pull->name.text[0])
        return err_set(err, ERR_INVALID, "that is not the name of a tree");
    struct err absent;
    if (!pull->distrusts && !pull->wanted && cas_touch(pull->intake.cas, pull->name.text))
        pull->phase = PHASE_DONE;
    else if (!pull->distrusts && cas_read_tree(pull->intake.cas, pull->name.text, &pull->tree, &absent) == 0)
        return begin_content(pull, err);
    else
        pull->phase = PHASE_MANIFEST;
    return 0;
}

static int end_manifest(struct pull *pull, struct err *err)
{
    if (tree_parse(&pull->tree, &pull->manifest, err) < 0)
        return -1;
    if (!text_equal(pull->tree.name.text, pull->name.text))
        return err_set(err, ERR_CONFLICT, "the list of files does not match its hash");
    return begin_content(pull, err);
}

static int commit_wanted(struct pull *pull, struct err *err)
{
    if (intake_commit(&pull->intake, err) < 0)
        return -1;
    for (size_t i = 0; i < pull->tree.count; i++) {
        const struct tree_entry *entry = &pull->tree.entries[i];
        if (entry->kind == ENTRY_FILE && !pull->declined[i] && !cas_has(pull->intake.cas, entry->hash, entry->size))
            return err_set(err, ERR_NOT_FOUND, "the content of %s is not stored", entry->path);
    }
    return 0;
}

static int end_round(struct pull *pull, struct err *err)
{
    if ((pull->wanted ? commit_wanted(pull, err) : intake_commit_tree(&pull->intake, &pull->tree, err)) == 0) {
        pull->phase = PHASE_DONE;
        return 0;
    }
    return err->kind == ERR_NOT_FOUND && ++pull->rounds < ROUNDS_MAX ? find_missing(pull, err) : -1;
}

static void add_range(struct buf *ask, uint32_t entry, int64_t offset, int64_t length)
{
    struct wire_range range = { htobe32(entry), htobe32((uint32_t)length), htobe64((uint64_t)offset) };
    buf_add(ask, &range, sizeof range);
}

static int64_t ask_manifest(struct pull *pull, int64_t budget, struct buf *ask)
{
    int64_t length = pull->manifest_size ? min64(budget, pull->manifest_size - pull->manifest_asked) : budget;
    add_range(ask, RANGE_MANIFEST, pull->manifest_asked, length);
    pull->manifest_asked += length;
    return length;
}

static int64_t ask_content(struct pull *pull, int64_t budget, struct buf *ask)
{
    int64_t total = 0;
    for (int ranges = 0; ranges < ASK_RANGES_MAX && total < budget && pull->asking < pull->want_count; ranges++) {
        struct want *want = &pull->wants[pull->asking];
        int64_t size = pull->tree.entries[want->entry].size, length = min64(budget - total, size - want->asked);
        add_range(ask, want->entry, want->asked, length);
        want->asked += length;
        total += length;
        pull->asking += want->asked == size;
    }
    return total;
}

static bool has_more_to_ask(const struct pull *pull)
{
    if (pull->phase == PHASE_MANIFEST)
        return !pull->manifest_asked || pull->manifest_asked < pull->manifest_size;
    return pull->phase == PHASE_CONTENT && pull->asking < pull->want_count;
}

int pull_ask(struct pull *pull, size_t budget, struct buf *ask, struct err *err)
{
    ensure(budget > 0 && budget <= ASK_BYTES_MAX);
    while (pull->phase != PHASE_DONE && !pull->open_count && !has_more_to_ask(pull)) {
        int result = pull->phase == PHASE_NEW        ? begin(pull, err)
                     : pull->phase == PHASE_MANIFEST ? end_manifest(pull, err)
                                                     : end_round(pull, err);
        if (result < 0)
            return -1;
    }
    if (pull->open_count == PULL_ASKS_MAX || !has_more_to_ask(pull))
        return 0;
    buf_putc(ask, MESSAGE_ASK);
    buf_puts(ask, pull->name.text);
    pull->open[pull->open_count++] = (size_t)(pull->phase == PHASE_MANIFEST ? ask_manifest(pull, (int64_t)budget, ask)
                                                                            : ask_content(pull, (int64_t)budget, ask));
    return 1;
}

static int take_content(struct pull *pull, const char *bytes, size_t length, struct err *err)
{
    struct cas *cas = pull->intake.cas;
    pull->progress.arrived += (int64_t)length;
    pull->progress.missing -= (int64_t)length;
    while (length) {
        struct want *want = &pull->wants[pull->taking];
        const struct tree_entry *entry = &pull->tree.entries[want->entry];
        if (!want->draft && !(want->draft = draft_create(cas, entry->size >= RESUMABLE ? entry->hash : NULL, err)))
            return -1;
        want->draft->uncached = pull->uncached;
        size_t step = (size_t)min64((int64_t)length, entry->size - want->draft->size);
        if (draft_write(cas, want->draft, bytes, step, err) < 0) {
            draft_discard(cas, steal(want->draft)); /* a full disk needs the room more than a later pull does */
            return -1;
        }
        bytes += step;
        length -= step;
        if (want->draft->size < entry->size)
            continue;
        pull->taking++;
        if (finish_file(pull, want, err) < 0)
            return -1;
    }
    if (clock_steady() - pull->marked_at < MINUTE)
        return 0;
    pull->marked_at = clock_steady();
    return cas_mark_arriving(cas, pull->name.text, err);
}

static int take_refusal(const char *reply, size_t length, struct err *err)
{
    enum err_kind kind = reply[1] == ERR_NOT_FOUND || reply[1] == ERR_DENIED || reply[1] == ERR_CONFLICT
                             ? (enum err_kind)reply[1]
                             : ERR_RETRYABLE;
    return err_set(err, kind, "%.*s", (int)min64((int64_t)length - 2, sizeof err->msg), reply + 2);
}

int pull_take(struct pull *pull, const void *reply, size_t length, struct err *err)
{
    const char *bytes = reply;
    if (length >= 2 && bytes[0] == MESSAGE_REFUSAL)
        return take_refusal(bytes, length, err);
    if (!pull->open_count || length < ANSWER_HEADER || bytes[0] != MESSAGE_ANSWER)
        return err_set(err, ERR_INVALID, "an answer with files is malformed, or was not asked for");
    size_t expected = pull->open[0];
    memmove(pull->open, pull->open + 1, --pull->open_count * sizeof pull->open[0]);
    if (pull->phase == PHASE_MANIFEST && !pull->manifest_size) {
        uint64_t size;
        memcpy(&size, bytes + 1, sizeof size);
        size = be64toh(size);
        if (!size || size > TREE_MANIFEST_MAX)
            return err_set(err, ERR_INVALID, "the list of files is empty or too long");
        pull->manifest_size = (int64_t)size;
        expected = size < expected ? size : expected;
    }
    if (length - ANSWER_HEADER != expected)
        return err_set(err, ERR_INVALID, "an answer with files has the wrong length");
    if (pull->phase == PHASE_CONTENT)
        return take_content(pull, bytes + ANSWER_HEADER, expected, err);
    buf_add(&pull->manifest, bytes + ANSWER_HEADER, expected);
    return 0;
}
