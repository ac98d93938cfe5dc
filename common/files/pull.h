/*
 * The end that fetches a tree into a store, with the messages of serve.h. It asks for the manifest, then for the
 * content that the store lacks, and checks each against its hash. The caller carries the messages. Every call but
 * pull_create() and the getters may block on the disk.
 */
#pragma once

#include "common/files/serve.h"

enum { PULL_ASKS_MAX = 8 };

struct pull;

struct pull *pull_create(struct cas *cas, const char *tree);
/* Keeps what has arrived, for a later pull. */
void pull_destroy(struct pull *pull);
/* Leaves out the files that `wanted` declines; the tree is then not marked as whole. It is asked once for each file. */
void pull_only(struct pull *pull, bool (*wanted)(void *arg, const struct tree_entry *entry), void *arg);

/* The other end must know more than names: it is asked for this manifest, and for any file that is the manifest of a
 * stored tree, even if the store has them. */
void pull_distrust(struct pull *pull);

/* What arrives will seldom be read, so large files are not left to crowd the page cache. */
void pull_uncached(struct pull *pull);

/* Adds the next ask, for at most `budget` bytes, to `ask` and returns 1. Returns 0 when the pull is done or must have
 * a reply first, as it must after PULL_ASKS_MAX asks. */
int pull_ask(struct pull *pull, size_t budget, struct buf *ask, struct err *err);
/* Takes the reply to the oldest open ask. ERR_CONFLICT when content does not match its hash. */
int pull_take(struct pull *pull, const void *reply, size_t length, struct err *err);
bool pull_is_done(const struct pull *pull);
/* Empty until the manifest has arrived, and for a tree that was whole from the start. */
const struct tree *pull_tree(const struct pull *pull);

struct pull_progress {
    int64_t arrived, missing; /* bytes of content: moved by this pull, and still to move */
};

struct pull_progress pull_progress(const struct pull *pull);
