#include "common/files/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/files/intake.h"
#include "common/files/known.h"
#include "common/files/walk.h"
#include "common/mem.h"

enum { PIECE = 256 << 10 };

struct survey {
    struct sha256_ctx state;
    size_t entries;
    int64_t bytes;
};

struct taker {
    const struct snapshot_options *options;
    struct survey survey;
    struct known known;
    struct intake intake;
    struct buf manifest;
    uint8_t *piece;
};

static int survey_entry(void *arg, const struct found *found, struct err *err)
{
    struct survey *survey = arg;
    const struct stat *status = &found->status;
    int64_t facts[] = { status->st_mode,        (int64_t)status->st_ino, status->st_size,
                        status->st_mtim.tv_sec, status->st_mtim.tv_nsec, status->st_ctim.tv_sec,
                        status->st_ctim.tv_nsec };
    /* A folder's times also move with what is left out of the snapshot. */
    sha256_update(&survey->state, S_ISDIR(status->st_mode) ? sizeof facts[0] : sizeof facts, (const uint8_t *)facts);
    sha256_update(&survey->state, strlen(found->path) + 1, (const uint8_t *)found->path);
    survey->entries++;
    survey->bytes += S_ISREG(status->st_mode) ? status->st_size : 0;
    return 0;
}

int folder_state(const struct snapshot_options *options, struct folder_state *state, struct err *err)
{
    struct survey survey = { 0 };
    sha256_init(&survey.state);
    if (walk(options, survey_entry, &survey, err) < 0)
        return -1;
    *state = (struct folder_state){ hash_finish(&survey.state), survey.entries, survey.bytes };
    return 0;
}

/* A file is read up to the size that it had when it was found, so one that keeps growing cannot hold a snapshot up. */
struct reading {
    int fd;
    const char *path;
    int64_t size;
    struct hash hash;
};

/* Also copies the file to `draft`, when given. A file of one piece is still in taker->piece afterwards. */
static int read_file(struct taker *taker, struct reading *file, struct draft *draft, struct err *err)
{
    struct sha256_ctx state;
    sha256_init(&state);
    for (int64_t done = 0; done < file->size;) {
        uint8_t *at = taker->piece + done % PIECE;
        ssize_t got = pread(file->fd, at, (size_t)min64(file->size - done, PIECE - done % PIECE), done);
        if (got < 0)
            return err_sys(err, "read %s", file->path);
        if (!draft)
            sha256_update(&state, (size_t)got, at);
        else if (draft_write(taker->intake.cas, draft, at, (size_t)got, err) < 0)
            return -1;
        done += got;
        file->size = got ? file->size : done;
    }
    file->hash = draft ? draft_hash(draft) : hash_finish(&state);
    return 0;
}

static int copy_file(struct taker *taker, struct reading *file, struct err *err)
{
    struct cas *cas = taker->intake.cas;
    struct draft *draft = cas_check_room(cas, file->size, err) < 0 ? NULL : draft_create(cas, NULL, err);
    int result = draft ? read_file(taker, file, draft, err) : -1;
    if (result == 0 && !cas_has(cas, file->hash.text, file->size))
        return intake_add(&taker->intake, draft, file->hash.text, err);
    draft_discard(cas, draft);
    return result;
}

static int store_file(struct taker *taker, struct reading *file, const struct stat *status, struct err *err)
{
    bool link = taker->options->final && status->st_nlink == 1 && status->st_uid == geteuid();
    if (file->size > PIECE && !taker->options->final)
        return copy_file(taker, file, err);
    if (read_file(taker, file, NULL, err) < 0)
        return -1;
    if (cas_has(taker->intake.cas, file->hash.text, file->size))
        return 0;
    int linked = link ? intake_add_link(&taker->intake, file->fd, file->size, file->hash.text, err) : 0;
    if (linked)
        return linked < 0 ? -1 : 0;
    if (file->size > PIECE)
        return copy_file(taker, file, err);
    return intake_add_bytes(&taker->intake, taker->piece, (size_t)file->size, file->hash.text, err);
}

/* Returns 1, 0 when the file is left out, or -1. */
static int learn_file(struct taker *taker, const struct found *found, struct reading *file, struct err *err)
{
    struct cas *store = taker->options->store;
    if (known_find(&taker->known, &found->status, &file->hash) &&
        (!store || cas_has(store, file->hash.text, file->size)))
        return 1;
    ms_t read_at = clock_wall();
    struct stat status;
    auto_close int fd = openat(found->folder, found->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return walk_unread(taker->options, found->path, err);
    if (!S_ISREG(status.st_mode))
        return 0;
    file->fd = fd;
    file->size = status.st_size;
    if ((store ? store_file(taker, file, &status, err) : read_file(taker, file, NULL, err)) < 0)
        return -1;
    if (taker->options->cache)
        known_add(&taker->known, &status, &file->hash, read_at);
    return 1;
}

static int take_entry(void *arg, const struct found *found, struct err *err)
{
    struct taker *taker = arg;
    struct tree_entry entry = { .kind = ENTRY_FOLDER, .mode = found->status.st_mode & 0777, .path = found->path };
    struct reading file = { .path = found->path, .size = found->status.st_size };
    char target[PATH_MAX];
    if (taker->options->times)
        entry.modified_us = tree_time_of(found->status.st_mtim);
    if (taker->options->store)
        survey_entry(&taker->survey, found, err);
    if (S_ISLNK(found->status.st_mode)) {
        ssize_t length = readlinkat(found->folder, found->name, target, sizeof target - 1);
        if (length < 0)
            return errno == ENOENT ? 0 : err_sys(err, "read %s", found->path);
        target[length] = '\0';
        entry.kind = ENTRY_LINK;
        entry.target = target;
    } else if (S_ISREG(found->status.st_mode)) {
        int learnt = learn_file(taker, found, &file, err);
        if (learnt <= 0)
            return learnt;
        entry.kind = ENTRY_FILE;
        entry.size = file.size;
        entry.hash = file.hash.text;
    }
    manifest_add(&taker->manifest, &entry);
    return 0;
}

static void prefer_earlier(const struct snapshot_options *options, struct tree *tree)
{
    struct err absent;
    struct tree earlier = { 0 };
    if (cas_read_tree(options->store, options->earlier, &earlier, &absent) < 0)
        return;
    bool same = tree_differs_only_in_times(&earlier, tree);
    tree_free(same ? tree : &earlier);
    if (same)
        *tree = earlier;
}

static int take(struct taker *taker, struct snapshot *snapshot, struct err *err)
{
    const struct snapshot_options *options = taker->options;
    auto_close int hold = options->store ? cas_hold_sweep(options->store, err) : -1;
    if ((options->store && hold < 0) || walk(options, take_entry, taker, err) < 0 ||
        tree_parse(&snapshot->tree, &taker->manifest, err) < 0)
        return -1;
    if (options->cache)
        known_save(&taker->known, options->cache);
    if (!options->store)
        return 0;
    snapshot->state = hash_finish(&taker->survey.state);
    struct folder_state after = { .state = snapshot->state };
    if (!options->final && folder_state(options, &after, err) < 0)
        return -1;
    snapshot->consistent = text_equal(after.state.text, snapshot->state.text);
    if (options->earlier)
        prefer_earlier(options, &snapshot->tree);
    return intake_commit_tree(&taker->intake, &snapshot->tree, err);
}

int snapshot_take(const struct snapshot_options *options, struct snapshot *snapshot, struct err *err)
{
    struct taker taker = { .options = options, .intake = { .cas = options->store }, .piece = xmalloc(PIECE) };
    *snapshot = (struct snapshot){ 0 };
    sha256_init(&taker.survey.state);
    if (options->cache)
        known_load(&taker.known, options->cache);
    int result = take(&taker, snapshot, err);
    if (result < 0)
        tree_free(&snapshot->tree);
    known_free(&taker.known);
    intake_free(&taker.intake);
    buf_free(&taker.manifest);
    free(taker.piece);
    return result;
}

int snapshot_file_or_folder(const struct snapshot_options *options, struct snapshot *snapshot, struct err *err)
{
    struct stat status;
    if (stat(options->folder, &status) < 0 || S_ISDIR(status.st_mode))
        return snapshot_take(options, snapshot, err);
    const char *name = strrchr(options->folder, '/') + 1;
    auto_free char *folder = xstrndup(options->folder, (size_t)(name - options->folder));
    auto_strings struct strings only = { 0 };
    strings_add(&only, name);
    struct snapshot_options around = *options;
    around.folder = folder;
    around.paths = &only;
    if (snapshot_take(&around, snapshot, err) < 0)
        return -1;
    auto_tree struct tree whole = snapshot->tree;
    snapshot->tree = (struct tree){ 0 };
    if (tree_part(&whole, name, &snapshot->tree, err) < 0 ||
        (options->store && cas_add_tree(options->store, &snapshot->tree, err) < 0)) {
        tree_free(&snapshot->tree);
        return -1;
    }
    if (!options->store && snapshot->tree.count)
        snapshot->tree.entries[0].path = options->folder;
    return 0;
}
