#include "common/files/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/mem.h"
#include "common/text.h"
#include "common/units.h"

enum { MICROSECONDS = 1000000 };

static const char first_line[] = "spate-tree 1\n";

void manifest_add(struct buf *manifest, const struct tree_entry *entry)
{
    if (!manifest->len)
        buf_puts(manifest, first_line);
    if (entry->modified_us)
        buf_printf(manifest, "t %" PRId64 " ", entry->modified_us);
    if (entry->kind == ENTRY_FILE) {
        buf_printf(manifest, "f %o %" PRId64 " ", entry->mode, entry->size);
        buf_add(manifest, entry->hash, HASH_TEXT);
    } else if (entry->kind == ENTRY_FOLDER) {
        buf_printf(manifest, "d %o ", entry->mode);
    } else {
        buf_puts(manifest, "l ");
    }
    buf_add(manifest, entry->path, strlen(entry->path) + 1);
    if (entry->kind == ENTRY_LINK)
        buf_add(manifest, entry->target, strlen(entry->target) + 1);
}

struct reader {
    const char *at, *end; /* *end is the buffer's NUL */
};

/* Digits and a space; -1 when they are not there. */
static int64_t read_number(struct reader *reader, int base, int64_t max)
{
    const char *start = reader->at;
    int64_t value = 0;
    for (; *reader->at >= '0' && *reader->at < '0' + base; reader->at++) {
        value = value * base + (*reader->at - '0');
        if (value > max)
            return -1;
    }
    if (reader->at == start || *reader->at != ' ')
        return -1;
    reader->at++;
    return value;
}

static const char *read_text(struct reader *reader)
{
    const char *text = reader->at, *stop = text + strlen(text);
    if (stop == reader->end || stop == text || stop - text >= PATH_MAX)
        return NULL;
    reader->at = stop + 1;
    return text;
}

static bool read_entry(struct reader *reader, struct tree_entry *entry)
{
    int64_t modified_us = 0;
    if (reader->at[0] == 't' && reader->at[1] == ' ') {
        reader->at += 2;
        modified_us = read_number(reader, 10, NEVER);
        if (modified_us <= 0)
            return false;
    }
    char kind = reader->at[0];
    if ((kind != ENTRY_FILE && kind != ENTRY_FOLDER && kind != ENTRY_LINK) || reader->at[1] != ' ')
        return false;
    reader->at += 2;
    int64_t mode = kind == ENTRY_LINK ? 0777 : read_number(reader, 8, 0777);
    if (mode < 0)
        return false;
    *entry = (struct tree_entry){ .kind = (enum entry_kind)kind, .mode = (unsigned)mode, .modified_us = modified_us };
    if (kind == ENTRY_FILE) {
        entry->size = read_number(reader, 10, NEVER);
        entry->hash = read_text(reader);
        if (entry->size < 0 || !hash_is_valid(entry->hash))
            return false;
    }
    entry->path = read_text(reader);
    if (kind == ENTRY_LINK)
        entry->target = read_text(reader);
    return entry->path && (kind != ENTRY_LINK || entry->target);
}

/* Since entries are sorted, the folder that holds one is the entry before it, or holds that one too. */
static bool may_follow(const struct tree_entry *before, const struct tree_entry *entry)
{
    if (before && tree_path_compare(before->path, entry->path) >= 0)
        return false;
    const char *slash = strrchr(entry->path, '/');
    if (!slash)
        return true;
    size_t length = (size_t)(slash - entry->path);
    if (!before || strncmp(before->path, entry->path, length) != 0)
        return false;
    return before->path[length] == '/' || (!before->path[length] && before->kind == ENTRY_FOLDER);
}

static int read_entries(struct tree *tree, struct err *err)
{
    if (strncmp(tree->manifest.data, first_line, strlen(first_line)) != 0)
        return err_set(err, ERR_INVALID, "not a list of files that this version can read");
    struct reader reader = { tree->manifest.data + strlen(first_line), tree->manifest.data + tree->manifest.len };
    for (size_t room = 0; reader.at < reader.end; tree->count++) {
        if (tree->count == room) {
            room = room ? room * 2 : 16;
            tree->entries = xrealloc(tree->entries, room, sizeof *tree->entries);
        }
        struct tree_entry *entry = &tree->entries[tree->count];
        if (!read_entry(&reader, entry) || entry->size > NEVER - tree->bytes)
            return err_set(err, ERR_INVALID, "entry %zu of the list of files is malformed", tree->count + 1);
        if (!tree_path_is_valid(entry->path) || !may_follow(tree->count ? entry - 1 : NULL, entry))
            return err_set(err, ERR_INVALID, "entry %zu of the list of files lies outside its folder, or out of order",
                           tree->count + 1);
        tree->files += entry->kind == ENTRY_FILE;
        tree->bytes += entry->size;
    }
    return 0;
}

int tree_parse(struct tree *tree, struct buf *manifest, struct err *err)
{
    if (!manifest->len)
        buf_puts(manifest, first_line);
    *tree = (struct tree){ .name = hash_of(manifest->data, manifest->len), .manifest = *manifest };
    *manifest = (struct buf){ 0 };
    int result = tree->manifest.len > TREE_MANIFEST_MAX
                     ? err_set(err, ERR_INVALID, "too many files for one folder; pack them into archives")
                     : read_entries(tree, err);
    if (result < 0)
        tree_free(tree);
    return result;
}

void tree_free(struct tree *tree)
{
    buf_free(&tree->manifest);
    free(tree->entries);
    *tree = (struct tree){ 0 };
}

bool tree_name_is_empty(const char *name)
{
    return strcmp(name, hash_of(first_line, strlen(first_line)).text) == 0;
}

bool tree_differs_only_in_times(const struct tree *a, const struct tree *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        const struct tree_entry *x = &a->entries[i], *y = &b->entries[i];
        if (x->kind != y->kind || x->mode != y->mode || !text_equal(x->path, y->path) ||
            (x->hash && !text_equal(x->hash, y->hash)) || (x->target && !text_equal(x->target, y->target)))
            return false;
    }
    return a->count == b->count;
}

static int compare_with_entry(const void *path, const void *entry)
{
    return tree_path_compare(path, ((const struct tree_entry *)entry)->path);
}

const struct tree_entry *tree_find(const struct tree *tree, const char *path)
{
    return tree->count ? bsearch(path, tree->entries, tree->count, sizeof *tree->entries, compare_with_entry) : NULL;
}

int tree_part(const struct tree *tree, const char *path, struct tree *part, struct err *err)
{
    const struct tree_entry *found = tree_find(tree, path);
    if (!found)
        return err_set(err, ERR_NOT_FOUND, "there is no %s", path);
    struct buf manifest = { 0 };
    if (found->kind == ENTRY_LINK)
        return err_set(err, ERR_INVALID, "%s is a link to %s; name that instead", path, found->target);
    if (found->kind == ENTRY_FILE) {
        struct tree_entry entry = *found;
        entry.path = LONE_FILE;
        manifest_add(&manifest, &entry);
    }
    size_t length = strlen(path);
    for (size_t i = (size_t)(found - tree->entries) + 1; i < tree->count; i++) {
        struct tree_entry entry = tree->entries[i];
        if (strncmp(entry.path, path, length) != 0 || entry.path[length] != '/')
            break;
        entry.path += length + 1;
        manifest_add(&manifest, &entry);
    }
    return tree_parse(part, &manifest, err);
}

static int compare_placed(const void *a, const void *b)
{
    return tree_path_compare(((const struct placed_tree *)a)->folder, ((const struct placed_tree *)b)->folder);
}

/* Adds `folder` and those above it, unless they came with the folder before. */
static void add_folders(struct buf *manifest, const char *folder, const char *before)
{
    for (size_t length = 0; folder[length];) {
        length += 1 + strcspn(folder + length + 1, "/");
        auto_free char *path = xstrndup(folder, length);
        if (strncmp(before, path, length) != 0 || before[length] != '/')
            manifest_add(manifest, &(struct tree_entry){ ENTRY_FOLDER, 0755, .path = path });
    }
}

int tree_join(struct placed_tree *placed, size_t count, struct tree *whole, struct err *err)
{
    struct buf manifest = { 0 };
    if (count)
        qsort(placed, count, sizeof *placed, compare_placed);
    for (size_t i = 0; i < count; i++) {
        const char *folder = placed[i].folder;
        add_folders(&manifest, folder, i ? placed[i - 1].folder : "");
        for (size_t k = 0; k < placed[i].tree.count; k++) {
            struct tree_entry entry = placed[i].tree.entries[k];
            auto_free char *path = xasprintf("%s%s%s", folder, *folder ? "/" : "", entry.path);
            entry.path = path;
            manifest_add(&manifest, &entry);
        }
    }
    return tree_parse(whole, &manifest, err);
}

static int rank_of(char c)
{
    return !c ? 0 : c == '/' ? 1 : (unsigned char)c + 1;
}

int tree_path_compare(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return rank_of(*a) - rank_of(*b);
}

static bool is_dots(const char *part, size_t length)
{
    return (length == 1 || length == 2) && part[0] == '.' && part[length - 1] == '.';
}

bool tree_path_is_valid(const char *path)
{
    for (int depth = 0; depth < TREE_DEPTH_MAX; depth++) {
        size_t length = (size_t)(strchrnul(path, '/') - path);
        if (!length || length > NAME_MAX || is_dots(path, length))
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
    return false;
}

char *tree_path_clean(const char *path)
{
    if (*path == '/')
        return NULL;
    auto_buf struct buf clean = { 0 };
    for (; *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        if (length == 2 && is_dots(path, length))
            return NULL;
        if (!is_dots(path, length)) {
            if (clean.len)
                buf_putc(&clean, '/');
            buf_add(&clean, path, length);
        }
        path += length;
    }
    return buf_take(&clean);
}

int64_t tree_time_of(struct timespec time)
{
    return max64(1, clamp64(time.tv_sec, 0, NEVER / MICROSECONDS - 1) * MICROSECONDS + time.tv_nsec / 1000);
}

void tree_time_set(int folder, const char *path, int64_t modified_us)
{
    struct timespec time = { modified_us / MICROSECONDS, modified_us % MICROSECONDS * 1000 };
    if (modified_us)
        utimensat(folder, path, (struct timespec[]){ time, time }, AT_SYMLINK_NOFOLLOW);
}

int open_beneath(int root, const char *path, bool make)
{
    enum { FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };
    if (*path && !tree_path_is_valid(path)) {
        errno = EINVAL;
        return -1;
    }
    auto_free char *copy = xstrdup(path);
    int fd = openat(root, ".", FLAGS);
    for (char *rest = *copy ? copy : NULL; fd >= 0 && rest;) {
        const char *name = strsep(&rest, "/");
        int next = make && mkdirat(fd, name, 0777) < 0 && errno != EEXIST ? -1 : openat(fd, name, FLAGS);
        int code = errno;
        close(fd);
        errno = code;
        fd = next;
    }
    return fd;
}

int open_parent_beneath(int root, const char *path, bool make, const char **name)
{
    const char *slash = strrchr(path, '/');
    auto_free char *parent = xstrndup(path, slash ? (size_t)(slash - path) : 0);
    *name = slash ? slash + 1 : path;
    return open_beneath(root, parent, make);
}
