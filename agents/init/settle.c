/* A checkpoint folder has settled when it has not changed for a while and no file in it is open for writing. */
#include <string.h>

#include "agents/base/channel.h"
#include "agents/init/family.h"
#include "agents/init/init.h"
#include "agents/init/rhythm.h"
#include "common/clock.h"
#include "common/files/snapshot.h"
#include "common/mem.h"

#define LOOK_AT_LEAST_EVERY (10 * SECOND)
#define WAIT_WITH_OPEN_FILES MINUTE /* a log may stay open there for good */
#define RESTLESS_AFTER (10 * MINUTE)

static struct {
    struct snapshot_options where;
    struct strings without;
    char *path;
    void (*prepare)(const char *path);
    struct folder_state seen;
    struct hash prepared, announced, at_stop;
    int64_t announced_bytes;
    struct rhythm rhythm;
    ms_t calm_at;
    bool looked_settled, complained, stopped, settled_at_stop;
    struct timer timer;
} settle;

static ms_t needed_wait(void)
{
    return rhythm_quiet_needed(&settle.rhythm, clock_steady());
}

static void look(void)
{
    struct folder_state state = { 0 };
    struct err err;
    bool readable = folder_state(&settle.where, &state, &err) == 0;
    if (readable && text_equal(state.state.text, settle.seen.state.text))
        return;
    settle.seen = state;
    rhythm_note_change(&settle.rhythm, clock_steady());
}

static bool is_announced(void)
{
    return text_equal(settle.seen.state.text, settle.announced.text);
}

static bool has_settled(void)
{
    ms_t quiet = clock_steady() - settle.rhythm.changed_at;
    return quiet >= needed_wait() && (quiet >= WAIT_WITH_OPEN_FILES || !family_writes_in(settle.path));
}

/* It must look settled twice: by then a writer that closed its file by dying has been noticed. */
static void announce(void)
{
    bool waiting = settle.seen.bytes && !is_announced();
    bool settled = waiting && has_settled();
    if (settled && settle.looked_settled) {
        settle.announced = settle.seen.state;
        settle.announced_bytes = settle.seen.bytes;
        init_say(json_pack("{ss ss}", "op", "settled", "state", settle.announced.text));
    }
    settle.looked_settled = settled;
    if (!waiting || settled)
        settle.calm_at = clock_steady();
    if (!settle.complained && clock_steady() - settle.calm_at > RESTLESS_AFTER) {
        settle.complained = true;
        init_say(message_new("restless"));
    }
}

static void on_tick(void *arg)
{
    ms_t began = clock_steady();
    look();
    if (settle.prepare && !text_equal(settle.seen.state.text, settle.prepared.text)) {
        settle.prepared = settle.seen.state;
        settle.prepare(settle.path);
        look();
    }
    announce();
    ms_t cost = clock_steady() - began;
    timer_after(&settle.timer,
                max64(clamp64(needed_wait() / 4, QUIET_MIN / 2, SECOND), min64(cost * 20, LOOK_AT_LEAST_EVERY)),
                on_tick, NULL);
}

void settle_start(const char *folder, const char *within, const json_t *without, bool restored,
                  void (*prepare)(const char *path))
{
    struct err err;
    for (size_t i = 0; i < json_array_size(without); i++)
        strings_add(&settle.without, json_string_value(json_array_get(without, i)));
    settle.where = (struct snapshot_options){ .folder = folder, .within = within, .without = &settle.without };
    settle.path = within[0] ? xasprintf("%s/%s", folder, within) : xstrdup(folder);
    settle.prepare = prepare;
    if (restored)
        times_replay(&settle.where);
    settle.rhythm.changed_at = settle.calm_at = clock_steady();
    folder_state(&settle.where, &settle.seen, &err);
    settle.announced = settle.seen.state;
    settle.announced_bytes = settle.seen.bytes;
    timer_after(&settle.timer, QUIET_MIN / 2, on_tick, NULL);
}

void settle_end(void)
{
    timer_stop(&settle.timer);
}

void settle_note_stop(void)
{
    if (!settle.path)
        return;
    look();
    settle.stopped = true;
    settle.at_stop = settle.seen.state;
    settle.settled_at_stop = is_announced() || has_settled();
}

/* As when an exception comes between the truncation of a file and its last byte. */
static bool has_shrunk(void)
{
    return settle.seen.bytes < settle.announced_bytes - max64(settle.announced_bytes / 100, KIB);
}

bool settle_ended_whole(int code, bool killed)
{
    enum { BY_SIGNAL = 128 };
    if (!settle.path)
        return false;
    look();
    if (!settle.stopped && code != 0 && has_shrunk() && !has_settled())
        return false;
    if (settle.stopped && text_equal(settle.at_stop.text, settle.seen.state.text))
        return settle.settled_at_stop || (!killed && code == 0);
    /* It wrote after SIGTERM, so it handled the signal, whatever became of the shell around it. */
    if (settle.stopped)
        return !killed;
    return is_announced() || (!killed && code < BY_SIGNAL);
}
