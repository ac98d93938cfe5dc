/*
 * Scripts often resume from the file with the newest mtime or ctime. A restore brings the first along. The second
 * cannot be set, but it follows the order in which files are touched.
 */
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "agents/init/init.h"
#include "common/files/walk.h"
#include "common/mem.h"

/*
 * The kernel's time for files moves every few milliseconds. It is waited for only at the gaps that are widest for their
 * age: those between the newest saves.
 */
enum { WAITS_MAX = 50 };

struct aged {
    char *path;
    int64_t modified_us;
    double gap; /* since the one before, as a share of the time from that to the newest */
};

struct ages {
    struct aged *items;
    size_t count, room;
};

static int add_age(void *arg, const struct found *found, struct err *err)
{
    struct ages *ages = arg;
    if (ages->count == ages->room) {
        ages->room = ages->room * 2 + 16;
        ages->items = xrealloc(ages->items, ages->room, sizeof *ages->items);
    }
    ages->items[ages->count++] = (struct aged){ xstrdup(found->path), tree_time_of(found->status.st_mtim) };
    return 0;
}

static int oldest_first(const void *left, const void *right)
{
    const struct aged *a = left, *b = right;
    if (a->modified_us == b->modified_us)
        return (a->gap < b->gap) - (a->gap > b->gap);
    return a->modified_us < b->modified_us ? -1 : 1;
}

static int widest_gap_first(const void *left, const void *right)
{
    const struct aged *a = left, *b = right;
    return a->gap > b->gap ? -1 : a->gap < b->gap ? 1 : oldest_first(b, a);
}

/* Afterwards the oldest is first, and only those to wait before have a gap. */
static void arrange(struct ages *ages)
{
    qsort(ages->items, ages->count, sizeof *ages->items, oldest_first);
    int64_t newest = ages->items[ages->count - 1].modified_us;
    for (size_t i = 1; i < ages->count; i++) {
        int64_t before = ages->items[i - 1].modified_us;
        ages->items[i].gap = (double)(ages->items[i].modified_us - before) / (double)(newest - before + 1);
    }
    qsort(ages->items, ages->count, sizeof *ages->items, widest_gap_first);
    for (size_t i = WAITS_MAX; i < ages->count; i++)
        ages->items[i].gap = 0;
    qsort(ages->items, ages->count, sizeof *ages->items, oldest_first);
}

static int64_t now_by(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return tree_time_of(now);
}

static void await_tick(void)
{
    for (int64_t start = now_by(CLOCK_MONOTONIC); now_by(CLOCK_MONOTONIC_COARSE) <= start;)
        usleep(1000);
}

void times_replay(const struct snapshot_options *where)
{
    struct ages ages = { 0 };
    struct err err;
    auto_close int work = open(where->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int root = open_beneath(work, where->within, false);
    if (walk(where, add_age, &ages, &err) == 0 && ages.count) {
        arrange(&ages);
        /* After a machine whose clock was ahead, new saves must still be the newest. */
        int64_t latest = now_by(CLOCK_REALTIME_COARSE) - (int64_t)ages.count;
        for (size_t i = 0; i < ages.count; i++) {
            const struct aged *aged = &ages.items[i];
            if (aged->gap > 0)
                await_tick();
            tree_time_set(root, aged->path, min64(aged->modified_us, latest + (int64_t)i));
        }
        await_tick();
    }
    for (size_t i = 0; i < ages.count; i++)
        free(ages.items[i].path);
    free(ages.items);
}
