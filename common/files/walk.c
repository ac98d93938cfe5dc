#include "common/files/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/files/ignore.h"
#include "common/files/listing.h"
#include "common/fs.h"
#include "common/mem.h"

enum { IGNORE_FILE_MAX = 1 << 20 };

struct walker {
    const struct snapshot_options *options;
    walk_fn *visit;
    void *arg;
    struct strings paths;
    struct ignore git, spate; /* the latter wins */
    struct buf path;          /* from the top of the git repository */
    size_t root;              /* where the tree's own paths start in it */
};

/* A folder on the way to a listed path. It is visited only once something in it is. */
struct level {
    struct level *parent;
    struct stat status;
    size_t path_length;
    int depth;
    bool visited;
    bool listed; /* so all that it holds is */
};

static const char *own_path(const struct walker *walker)
{
    return buf_text(&walker->path) + min64((int64_t)walker->root, (int64_t)walker->path.len);
}

static void cut_path(struct walker *walker, size_t length)
{
    walker->path.len = length;
    if (walker->path.data)
        walker->path.data[length] = '\0';
}

static void read_rules(struct walker *walker, int folder, const char *name, size_t base)
{
    auto_close int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    auto_buf struct buf text = { 0 };
    for (ssize_t got; fd >= 0 && text.len < IGNORE_FILE_MAX && (got = read(fd, buf_room(&text, 4096), 4096)) > 0;)
        buf_grew(&text, (size_t)got);
    ignore_add(text_ends(name, ".spateignore") ? &walker->spate : &walker->git, buf_text(&text), base);
}

/* The path that follows `prefix` in one of git's files, counted from `folder`; or NULL. */
static char *follow_pointer(const char *folder, const char *file, const char *prefix)
{
    struct err unread;
    auto_buf struct buf text = { 0 };
    auto_free char *path = xasprintf("%s/%s", folder, file);
    if (fs_read(path, PATH_MAX, &text, &unread) < 0 || !text_starts(buf_text(&text), prefix))
        return NULL;
    const char *target = buf_text(&text) + strlen(prefix);
    return xasprintf("%s/%.*s", *target == '/' ? "" : folder, (int)strcspn(target, "\r\n"), target);
}

/* In a linked worktree or a submodule, .git is a file that names the real folder. */
static char *exclude_path(const char *top)
{
    auto_free char *own = follow_pointer(top, ".git", "gitdir: ");
    auto_free char *common = own ? follow_pointer(own, "commondir", "") : NULL;
    return own ? xasprintf("%s/info/exclude", common ? common : own) : xasprintf("%s/.git/info/exclude", top);
}

/* A workdir below the top of a repository also obeys the rules above it. */
static void read_outer_rules(struct walker *walker)
{
    auto_free char *real = realpath(walker->options->folder, NULL);
    size_t top = real ? strlen(real) : 0;
    while (top) {
        auto_free char *git = xasprintf("%.*s/.git", (int)top, real);
        if (fs_exists(git))
            break;
        top = (size_t)((char *)memrchr(real, '/', top) - real);
    }
    if (!top)
        return;
    auto_free char *repository = xstrndup(real, top), *exclude = exclude_path(repository);
    read_rules(walker, AT_FDCWD, exclude, 0);
    for (size_t end = top; real[end]; end += 1 + strcspn(real + end + 1, "/")) {
        auto_free char *file = xasprintf("%.*s/.gitignore", (int)end, real);
        auto_free char *own = xasprintf("%.*s/.spateignore", (int)end, real);
        read_rules(walker, AT_FDCWD, file, end - top);
        read_rules(walker, AT_FDCWD, own, end - top);
    }
    if (real[top])
        buf_printf(&walker->path, "%s/", real + top + 1);
    walker->root = walker->path.len;
}

static enum listing best_listing(const struct walker *walker, const char *path)
{
    enum listing best = NOT_LISTED;
    for (size_t i = 0; i < walker->paths.count && best != LISTED; i++)
        best = (enum listing)max64(best, listing_of(walker->paths.items[i], path));
    return best;
}

int walk_unread(const struct snapshot_options *options, const char *path, struct err *err)
{
    if (errno == ENOENT)
        return 0;
    if (errno != EACCES || !options->denied)
        return err_sys(err, "read %s", path);
    strings_add(options->denied, path);
    return 0;
}

static int visit_level(struct walker *walker, struct level *level, struct err *err)
{
    if (level->visited)
        return 0;
    level->visited = true;
    if (visit_level(walker, level->parent, err) < 0)
        return -1;
    auto_free char *path = xstrndup(own_path(walker), level->path_length - walker->root);
    struct found found = { .folder = -1, .path = path, .status = level->status };
    return walker->visit(walker->arg, &found, err);
}

static int walk_folder(struct walker *walker, int fd, struct level *level, struct err *err);

static int enter(struct walker *walker, int folder, const char *name, struct level *level, struct err *err)
{
    if (level->listed && visit_level(walker, level, err) < 0)
        return -1;
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return walk_unread(walker->options, own_path(walker), err);
    buf_putc(&walker->path, '/');
    return walk_folder(walker, fd, level, err);
}

static int walk_entry(struct walker *walker, int folder, const char *name, struct level *parent, struct err *err)
{
    buf_puts(&walker->path, name);
    struct found found = { .folder = folder, .name = name, .path = own_path(walker) };
    enum listing listing = parent->listed ? LISTED : best_listing(walker, found.path);
    if (listing == NOT_LISTED || (walker->options->gitignore && text_equal(name, ".git")))
        return 0;
    if (walker->options->without && strings_has(walker->options->without, found.path))
        return 0;
    if (fstatat(folder, name, &found.status, AT_SYMLINK_NOFOLLOW) < 0)
        return walk_unread(walker->options, found.path, err);
    mode_t mode = found.status.st_mode;
    bool overruled = ignore_mentions(&walker->spate, walker->path.data, S_ISDIR(mode));
    if (ignore_matches(overruled ? &walker->spate : &walker->git, walker->path.data, S_ISDIR(mode)))
        return 0;
    if (parent->depth >= TREE_DEPTH_MAX || walker->path.len - walker->root >= PATH_MAX)
        return err_set(err, ERR_INVALID, "the path %.100s... has more than %d levels or %d bytes", found.path,
                       TREE_DEPTH_MAX, PATH_MAX - 1);
    if (S_ISDIR(mode)) {
        struct level level = { parent, found.status, walker->path.len, parent->depth + 1, .listed = listing == LISTED };
        return enter(walker, folder, name, &level, err);
    }
    if (listing != LISTED || (!S_ISREG(mode) && !S_ISLNK(mode)))
        return 0;
    return visit_level(walker, parent, err) < 0 ? -1 : walker->visit(walker->arg, &found, err);
}

/* The names stand one after another in `text`; returns them sorted and NULL-ended, or NULL with errno set. */
static char **read_names(DIR *listing, struct buf *text)
{
    size_t count = 0;
    for (struct dirent *entry; (errno = 0, entry = readdir(listing));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        buf_add(text, entry->d_name, strlen(entry->d_name) + 1);
        count++;
    }
    if (errno && errno != ENOENT)
        return NULL;
    char **names = xcalloc(count + 1, sizeof *names);
    for (size_t i = 0, at = 0; i < count; at += strlen(names[i++]) + 1)
        names[i] = text->data + at;
    qsort(names, count, sizeof *names, text_order);
    return names;
}

/* Takes over `fd`. */
static int walk_folder(struct walker *walker, int fd, struct level *level, struct err *err)
{
    DIR *listing = fdopendir(fd);
    if (!listing) {
        close(fd);
        return err_sys(err, "read %s", own_path(walker));
    }
    auto_buf struct buf text = { 0 };
    auto_free char **names = read_names(listing, &text);
    int result = names ? 0 : err_sys(err, "read %s", own_path(walker));
    size_t length = walker->path.len, git_rules = walker->git.count, spate_rules = walker->spate.count;
    for (size_t i = 0; names && walker->options->gitignore && names[i]; i++)
        if (text_equal(names[i], ".gitignore") || text_equal(names[i], ".spateignore"))
            read_rules(walker, fd, names[i], length);
    for (size_t i = 0; names && result == 0 && names[i]; i++) {
        result = walk_entry(walker, fd, names[i], level, err);
        cut_path(walker, length);
    }
    ignore_drop(&walker->git, git_rules);
    ignore_drop(&walker->spate, spate_rules);
    closedir(listing);
    return result;
}

static int read_paths(struct walker *walker, struct level *top, struct err *err)
{
    const struct strings *paths = walker->options->paths;
    top->listed = !paths;
    for (size_t i = 0; paths && i < paths->count; i++) {
        auto_free char *clean = tree_path_clean(paths->items[i]);
        if (!clean)
            return err_set(err, ERR_INVALID, "%s lies outside the folder", paths->items[i]);
        strings_add(&walker->paths, clean);
        top->listed |= !*clean;
    }
    return 0;
}

static int walk_from_top(struct walker *walker, struct err *err)
{
    const struct snapshot_options *options = walker->options;
    struct level top = { .visited = true };
    auto_free char *within = tree_path_clean(options->within ? options->within : "");
    if (!within)
        return err_set(err, ERR_INVALID, "%s lies outside the folder", options->within);
    if (read_paths(walker, &top, err) < 0)
        return -1;
    auto_close int folder = open(options->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return err_sys(err, "read %s", options->folder);
    int fd = open_beneath(folder, within, false);
    if (fd < 0 && errno == ENOTDIR)
        return err_set(err, ERR_INVALID, "%s must be a folder, not a file or a link", within);
    if (fd < 0)
        return errno == ENOENT ? 0 : err_sys(err, "read %s", within);
    if (options->gitignore && !*within)
        read_outer_rules(walker);
    return walk_folder(walker, fd, &top, err);
}

int walk(const struct snapshot_options *options, walk_fn *visit, void *arg, struct err *err)
{
    struct walker walker = { .options = options, .visit = visit, .arg = arg };
    int result = walk_from_top(&walker, err);
    strings_free(&walker.paths);
    ignore_drop(&walker.git, 0);
    ignore_drop(&walker.spate, 0);
    buf_free(&walker.path);
    return result;
}
