#include "common/files/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files/intake.h"
#include "common/fs.h"
#include "common/map.h"
#include "common/mem.h"

/* The functions below that take no `err` return -1 with errno set. */
struct unpacker {
    struct cas *cas;
    enum unpack_mode mode;
    struct map last_use; /* UNPACK_MOVE: hash to the entry that may take the content away */
    struct {
        int fd;
        unsigned mode;
        int64_t modified_us;
    } open[TREE_DEPTH_MAX + 1]; /* the folders above the present entry */
    size_t depth;
};

static unsigned mode_of(const struct unpacker *unpacker, const struct tree_entry *entry)
{
    if (unpacker->mode != UNPACK_READ_ONLY)
        return entry->mode;
    return entry->kind == ENTRY_FOLDER || (entry->mode & 0111) ? 0555 : 0444;
}

/* A folder gets its time and mode last, as writing in it changes the one and may be forbidden by the other. */
static void leave_folders(struct unpacker *unpacker, size_t depth)
{
    for (; unpacker->depth > depth; unpacker->depth--) {
        tree_time_set(unpacker->open[unpacker->depth].fd, ".", unpacker->open[unpacker->depth].modified_us);
        fchmod(unpacker->open[unpacker->depth].fd, unpacker->open[unpacker->depth].mode);
        close(unpacker->open[unpacker->depth].fd);
    }
}

static int clear_the_way(int folder, const char *name)
{
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
        return 0;
    return errno == EISDIR ? unlinkat(folder, name, AT_REMOVEDIR) : -1;
}

static int make_folder(struct unpacker *unpacker, int folder, const char *name, const struct tree_entry *entry)
{
    if (mkdirat(folder, name, 0700) < 0) {
        struct stat status;
        if (errno != EEXIST || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return -1;
        if (!S_ISDIR(status.st_mode) && (unlinkat(folder, name, 0) < 0 || mkdirat(folder, name, 0700) < 0))
            return -1;
        if (S_ISDIR(status.st_mode) && (status.st_mode & 0700) != 0700 &&
            fchmodat(folder, name, 0700, AT_SYMLINK_NOFOLLOW) < 0)
            return -1;
    }
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -1;
    unpacker->depth++;
    unpacker->open[unpacker->depth].fd = fd;
    unpacker->open[unpacker->depth].mode = mode_of(unpacker, entry);
    unpacker->open[unpacker->depth].modified_us = entry->modified_us;
    return 0;
}

/* copy_file_range() shares blocks where the file system can. */
static int copy_bytes(int from, int to, int64_t size)
{
    while (size > 0) {
        size_t step = (size_t)min64(size, GIB);
        ssize_t copied = copy_file_range(from, NULL, to, NULL, step, 0);
        if (copied < 0 && errno != ENOSPC)
            copied = sendfile(to, from, NULL, step);
        if (copied == 0)
            errno = EIO;
        if (copied <= 0)
            return -1;
        size -= copied;
    }
    return 0;
}

static int make_file(struct unpacker *unpacker, int folder, const char *name, const struct tree_entry *entry)
{
    int objects = unpacker->cas->objects;
    unsigned mode = mode_of(unpacker, entry);
    struct stat status;
    auto_close int from = openat(objects, entry->hash, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return -1;
    if (map_get(&unpacker->last_use, entry->hash) == entry && renameat(objects, entry->hash, folder, name) == 0) {
        fchmod(from, mode);
        return 0;
    }
    if (clear_the_way(folder, name) < 0)
        return -1;
    if (unpacker->mode == UNPACK_READ_ONLY && fstat(from, &status) == 0 && (status.st_mode & 0777) == mode &&
        linkat(objects, entry->hash, folder, name, 0) == 0)
        return 0;
    auto_close int to = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return -1;
    if (copy_bytes(from, to, entry->size) < 0) {
        int cause = errno;
        unlinkat(folder, name, 0); /* half a file would pass for the whole */
        errno = cause;
        return -1;
    }
    fchmod(to, mode); /* some file systems have no modes */
    return 0;
}

static int make_link(int folder, const char *name, const struct tree_entry *entry)
{
    return clear_the_way(folder, name) < 0 ? -1 : symlinkat(entry->target, folder, name);
}

static int make_entry(struct unpacker *unpacker, const struct tree_entry *entry)
{
    const char *name = entry->path;
    size_t depth = 0;
    for (const char *slash; (slash = strchr(name, '/')); depth++)
        name = slash + 1;
    leave_folders(unpacker, depth);
    int folder = unpacker->open[depth].fd;
    if (entry->kind == ENTRY_FOLDER)
        return make_folder(unpacker, folder, name, entry);
    if ((entry->kind == ENTRY_FILE ? make_file(unpacker, folder, name, entry) : make_link(folder, name, entry)) < 0)
        return -1;
    if (unpacker->mode != UNPACK_READ_ONLY) /* whose files are the store's own */
        tree_time_set(folder, name, entry->modified_us);
    return 0;
}

int unpack_tree(struct cas *cas, const struct tree *tree, const char *folder, const char *within, enum unpack_mode mode,
                struct err *err)
{
    auto_free char *clean = tree_path_clean(within ? within : "");
    if (!clean)
        return err_set(err, ERR_INVALID, "%s lies outside the folder", within);
    if (fs_make_folders(folder, 0777, err) < 0)
        return -1;
    auto_close int outer = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int root = outer < 0 ? -1 : open_beneath(outer, clean, true);
    if (root < 0)
        return err_sys(err, "make the folder %s", outer < 0 ? folder : clean);
    struct unpacker unpacker = { .cas = cas, .mode = mode, .open = { { root } } };
    for (size_t i = 0; mode == UNPACK_MOVE && i < tree->count; i++)
        if (tree->entries[i].kind == ENTRY_FILE)
            map_put(&unpacker.last_use, tree->entries[i].hash, &tree->entries[i]);
    int result = 0;
    for (size_t i = 0; result == 0 && i < tree->count; i++)
        if (make_entry(&unpacker, &tree->entries[i]) < 0)
            result = err_sys(err, "write %s", tree->entries[i].path);
    leave_folders(&unpacker, 0);
    map_free(&unpacker.last_use);
    return result;
}

int unpack(struct cas *cas, const char *tree, const char *folder, const char *within, enum unpack_mode mode,
           struct err *err)
{
    auto_tree struct tree read = { 0 };
    auto_close int hold = cas_hold_sweep(cas, err);
    if (hold < 0 || cas_read_tree(cas, tree, &read, err) < 0)
        return -1;
    cas_touch(cas, tree);
    return unpack_tree(cas, &read, folder, within, mode, err);
}
