#include "common/files/intake.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/fs.h"
#include "common/mem.h"
#include "common/random.h"

enum {
    BATCH_FILES = 16384,
    BATCH_BYTES = 128 << 20,
    SYNC_EACH_UP_TO = 32, /* files; more share one sync of the whole file system */
    RANDOM_NAME = 25,
};

struct staged {
    char name[RANDOM_NAME];
    struct hash hash;
};

static struct draft *draft_of(int fd, const char *name)
{
    struct draft *draft = xcalloc(1, sizeof *draft);
    draft->fd = fd;
    TEXT_COPY(draft->name, name);
    sha256_init(&draft->state);
    return draft;
}

/* Whoever holds the lock of the file that a hash names in drafts/ may write, rename and remove it. */
static bool lock_draft(const struct cas *cas, int fd, const char *hash)
{
    struct stat opened, named;
    return flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &opened) == 0 && fstatat(cas->drafts, hash, &named, 0) == 0 &&
           opened.st_ino == named.st_ino;
}

struct draft *draft_create(struct cas *cas, const char *hash, struct err *err)
{
    enum { FLAGS = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC };
    int fd = hash ? openat(cas->drafts, hash, FLAGS, 0600) : -1;
    if (fd >= 0 && lock_draft(cas, fd, hash) && lseek(fd, 0, SEEK_END) == 0)
        return draft_of(fd, hash);
    close_indirect(&fd);
    char name[RANDOM_NAME];
    random_hex(name, RANDOM_NAME / 2);
    fd = openat(cas->drafts, name, FLAGS, 0444);
    if (fd >= 0)
        return draft_of(fd, name);
    err_sys(err, "write to %s", cas->folder);
    return NULL;
}

/* The transfer of a link that has just broken may still be letting go of it. */
static bool await_draft(const struct cas *cas, int fd, const char *hash)
{
    for (int tries = 0; tries < 150 && flock(fd, LOCK_EX | LOCK_NB) < 0; tries++)
        usleep(20000);
    return lock_draft(cas, fd, hash);
}

struct draft *draft_resume(struct cas *cas, const char *hash, int64_t size)
{
    enum { STEP = 256 << 10 };
    int fd = openat(cas->drafts, hash, O_RDWR | O_CLOEXEC);
    if (fd < 0 || !await_draft(cas, fd, hash)) {
        close_indirect(&fd);
        return NULL;
    }
    struct draft *draft = draft_of(fd, hash);
    auto_free uint8_t *bytes = xmalloc(STEP);
    ssize_t got;
    while ((got = read(fd, bytes, STEP)) > 0) {
        sha256_update(&draft->state, (size_t)got, bytes);
        draft->size += got;
    }
    if (got == 0 && draft->size <= size)
        return draft;
    draft_discard(cas, draft);
    return NULL;
}

int draft_write(const struct cas *cas, struct draft *draft, const void *bytes, size_t length, struct err *err)
{
    if (fs_write_all(draft->fd, bytes, length) < 0)
        return err_sys(err, "write to %s", cas->folder);
    if (length)
        sha256_update(&draft->state, length, bytes);
    draft->size += (int64_t)length;
    writeback_advance(&draft->writeback, draft->fd, draft->size, draft->uncached);
    return 0;
}

struct hash draft_hash(const struct draft *draft)
{
    struct sha256_ctx state = draft->state;
    return hash_finish(&state);
}

static void draft_free(struct draft *draft)
{
    writeback_end(&draft->writeback);
    close(draft->fd);
    free(draft);
}

void draft_discard(struct cas *cas, struct draft *draft)
{
    if (!draft)
        return;
    unlinkat(cas->drafts, draft->name, 0);
    draft_free(draft);
}

void draft_leave(struct cas *cas, struct draft *draft)
{
    if (draft && hash_is_valid(draft->name) && writeback_end(&draft->writeback) == 0)
        draft_free(draft);
    else
        draft_discard(cas, draft);
}

static int stage(struct intake *intake, const char *name, const char *hash, int64_t size, struct err *err)
{
    if (intake->count == intake->room) {
        intake->room = intake->room ? intake->room * 2 : 16;
        intake->staged = xrealloc(intake->staged, intake->room, sizeof *intake->staged);
    }
    struct staged *staged = &intake->staged[intake->count++];
    TEXT_COPY(staged->name, name);
    TEXT_COPY(staged->hash.text, hash);
    intake->bytes += size;
    return intake->count < BATCH_FILES && intake->bytes < BATCH_BYTES ? 0 : intake_commit(intake, err);
}

int intake_add(struct intake *intake, struct draft *draft, const char *hash, struct err *err)
{
    struct cas *cas = intake->cas;
    char name[RANDOM_NAME];
    if (writeback_end(&draft->writeback) < 0) {
        err_sys(err, "write to %s", cas->folder);
        draft_discard(cas, draft);
        return -1;
    }
    if (hash_is_valid(draft->name)) {
        random_hex(name, RANDOM_NAME / 2);
        if (renameat(cas->drafts, draft->name, cas->drafts, name) < 0) {
            err_sys(err, "write to %s", cas->folder);
            draft_free(draft);
            return -1;
        }
    } else {
        TEXT_COPY(name, draft->name);
    }
    int64_t size = draft->size;
    fchmod(draft->fd, 0444);
    draft_free(draft);
    return stage(intake, name, hash, size, err);
}

int intake_add_bytes(struct intake *intake, const void *bytes, size_t length, const char *hash, struct err *err)
{
    struct draft *draft = draft_create(intake->cas, NULL, err);
    if (!draft)
        return -1;
    if (fs_write_all(draft->fd, bytes, length) < 0) {
        err_sys(err, "write to %s", intake->cas->folder);
        draft_discard(intake->cas, draft);
        return -1;
    }
    draft->size = (int64_t)length;
    return intake_add(intake, draft, hash, err);
}

int intake_add_link(struct intake *intake, int fd, int64_t size, const char *hash, struct err *err)
{
    char name[RANDOM_NAME], opened[40];
    random_hex(name, RANDOM_NAME / 2);
    snprintf(opened, sizeof opened, "/proc/self/fd/%d", fd);
    if (linkat(AT_FDCWD, opened, intake->cas->drafts, name, AT_SYMLINK_FOLLOW) < 0)
        return 0;
    return stage(intake, name, hash, size, err) < 0 ? -1 : 1;
}

/* Returns -1 with errno set. */
static int sync_staged(const struct intake *intake)
{
    if (intake->count > SYNC_EACH_UP_TO)
        return syncfs(intake->cas->drafts);
    /* All are started before any is waited for, so that they share a commit of the file system's journal. */
    for (int waiting = 0; waiting < 2; waiting++) {
        for (size_t i = 0; i < intake->count; i++) {
            auto_close int fd = openat(intake->cas->drafts, intake->staged[i].name, O_RDONLY | O_CLOEXEC);
            if (fd < 0 || (waiting && fdatasync(fd) < 0))
                return -1;
            if (!waiting)
                sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
        }
    }
    return 0;
}

int intake_commit(struct intake *intake, struct err *err)
{
    const struct cas *cas = intake->cas;
    int result = sync_staged(intake) < 0 ? err_sys(err, "write to %s", cas->folder) : 0;
    for (size_t i = 0; i < intake->count; i++) {
        const struct staged *staged = &intake->staged[i];
        auto_free char *away = cas->read_away ? cas_location(cas, staged->hash.text) : NULL;
        if (result == 0 && !away && renameat(cas->drafts, staged->name, cas->objects, staged->hash.text) < 0)
            result = err_sys(err, "write to %s", cas->folder);
        if (result < 0 || away)
            unlinkat(cas->drafts, staged->name, 0);
    }
    intake->count = 0;
    intake->bytes = 0;
    return result;
}

int intake_commit_tree(struct intake *intake, const struct tree *tree, struct err *err)
{
    struct cas *cas = intake->cas;
    const char *name = tree->name.text;
    auto_close int hold = cas_hold_sweep(cas, err);
    if (hold < 0)
        return -1;
    if (!cas_has(cas, name, (int64_t)tree->manifest.len) &&
        intake_add_bytes(intake, tree->manifest.data, tree->manifest.len, name, err) < 0)
        return -1;
    if (intake_commit(intake, err) < 0)
        return -1;
    if (cas_touch(cas, name))
        return 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        if (entry->kind == ENTRY_FILE && !cas_has(cas, entry->hash, entry->size))
            return err_set(err, ERR_NOT_FOUND, "the content of %s is not stored", entry->path);
    }
    if (fsync(cas->objects) < 0)
        return err_sys(err, "write to %s", cas->folder);
    auto_free char *arriving = xasprintf("%s.part", name);
    auto_close int mark = openat(cas->trees, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    unlinkat(cas->trees, arriving, 0);
    return mark < 0 || fsync(cas->trees) < 0 ? err_sys(err, "write to %s", cas->folder) : 0;
}

void intake_free(struct intake *intake)
{
    for (size_t i = 0; i < intake->count; i++)
        unlinkat(intake->cas->drafts, intake->staged[i].name, 0);
    free(intake->staged);
    *intake = (struct intake){ .cas = intake->cas };
}
