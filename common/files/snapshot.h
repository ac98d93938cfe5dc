/* Folders into trees. These block. No link is followed, and sockets, pipes and devices are left out. */
#pragma once

#include "common/files/cas.h"

struct snapshot_options {
    const char *folder; /* trusted: links in this path are followed */
    const char *within; /* a folder below it that becomes the tree's root, such as a job's checkpoint; or NULL */
    /* Only these files and folders, or patterns (listing.h); those that are missing are left out. NULL: all. */
    const struct strings *paths;
    const struct strings *without; /* exact paths in the tree that are left out; or NULL */
    bool gitignore;                /* leave out .git, and what .gitignore and .spateignore files name */
    const char *cache;      /* a file that remembers hashes, so that unchanged files are not read again; or NULL */
    struct cas *store;      /* gets the content and the tree, durably. NULL: files are only hashed */
    bool final;             /* nothing will write to these files again, so the store may link them rather than copy */
    bool times;             /* the tree keeps the times of the last changes */
    const char *earlier;    /* a tree of the store, which is the result again if only times have changed; or NULL */
    struct strings *denied; /* gets the paths that may not be read, which are left out. NULL: they are an error */
};

struct snapshot {
    struct tree tree;
    struct hash state; /* with a store: as from folder_state() */
    /* With a store: nothing changed while it was taken. If something did, the tree is a mix of old and new files. */
    bool consistent;
};

/* A missing `within` gives the empty tree. Free the result with tree_free(&snapshot->tree). */
int snapshot_take(const struct snapshot_options *options, struct snapshot *snapshot, struct err *err);

/*
 * The same when `options->folder` may also be a file, which gives a lone file. Without a store, that entry's `path` is
 * then the file's real one, so that it can be served. `options->folder` must be absolute, and outlive the tree.
 */
int snapshot_file_or_folder(const struct snapshot_options *options, struct snapshot *snapshot, struct err *err);

struct folder_state {
    struct hash state; /* of names, sizes and times: it differs once anything has changed */
    size_t entries;
    int64_t bytes;
};

/* Reads no file's content. A folder has settled when two calls some time apart give the same state. */
int folder_state(const struct snapshot_options *options, struct folder_state *state, struct err *err);
