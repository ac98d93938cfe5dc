/*
 * How content enters a store: as a draft, which gets its name only after it is verified and synced. Syncing is done for
 * many drafts at once. Only common/files/ and the fetchers of inputs need this.
 */
#pragma once

#include <stdatomic.h>

#include "common/files/cas.h"
#include "common/files/writeback.h"

struct cas {
    atomic_int users;
    char *folder;
    int objects; /* content, by hash */
    int trees; /* an empty file for each whole tree, and NAME.part for one that is arriving; its time is the last use */
    int drafts; /* content that is arriving: by hash when it can be resumed, else under a random name */
    int gone;
    int64_t keep_free;
    cas_reader_fn *read_away;
};

enum { DRAFT_NAME = HASH_TEXT };

/* As flock(), on the whole store. Returns a descriptor to close. */
int cas_lock(const struct cas *cas, int how, struct err *err);
/* Holds off cas_sweep() until the descriptor is closed. */
int cas_hold_sweep(const struct cas *cas, struct err *err);
bool cas_has(const struct cas *cas, const char *hash, int64_t size);
/* ERR_NO_SPACE unless that many bytes fit. */
int cas_check_room(const struct cas *cas, int64_t bytes, struct err *err);
/* Keeps what has arrived of a tree from being swept for a while. */
int cas_mark_arriving(struct cas *cas, const char *tree, struct err *err);

struct draft {
    int fd;
    char name[DRAFT_NAME];
    int64_t size;
    bool uncached; /* as for writeback_advance(); its owner may set it */
    struct writeback writeback;
    struct sha256_ctx state;
};

/* With `hash`, a later draft_resume() can go on with it. */
struct draft *draft_create(struct cas *cas, const char *hash, struct err *err);
/* What an earlier transfer left of that content, or NULL. */
struct draft *draft_resume(struct cas *cas, const char *hash, int64_t size);
int draft_write(const struct cas *cas, struct draft *draft, const void *bytes, size_t length, struct err *err);
struct hash draft_hash(const struct draft *draft);
/* Both free the draft, which may be NULL. draft_leave() keeps its file if it can be resumed. */
void draft_discard(struct cas *cas, struct draft *draft);
void draft_leave(struct cas *cas, struct draft *draft);

/* Verified drafts that wait to be synced. Zeroed but for `cas` is empty. */
struct intake {
    struct cas *cas;
    struct staged *staged;
    size_t count, room;
    int64_t bytes;
};

/* Takes over the draft, also on failure. These three commit by themselves when enough has gathered. */
int intake_add(struct intake *intake, struct draft *draft, const char *hash, struct err *err);
int intake_add_bytes(struct intake *intake, const void *bytes, size_t length, const char *hash, struct err *err);
/* Links an open file that will never change. Returns 1, 0 when it cannot be linked, or -1. */
int intake_add_link(struct intake *intake, int fd, int64_t size, const char *hash, struct err *err);
int intake_commit(struct intake *intake, struct err *err);
/* Commits, with the tree's manifest, and marks the tree as whole. ERR_NOT_FOUND when a file of it is not there. */
int intake_commit_tree(struct intake *intake, const struct tree *tree, struct err *err);
/* Discards what is not committed. */
void intake_free(struct intake *intake);
#define auto_intake __attribute__((cleanup(intake_free)))
