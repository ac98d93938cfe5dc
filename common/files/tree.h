/*
 * A tree lists a folder's files, links and folders. Its manifest is stored like any other content, and the manifest's
 * SHA-256 names the tree. A manifest is the line "spate-tree 1", then one record for each entry:
 *
 *   d MODE PATH\0        f MODE SIZE HASH\0PATH\0        l PATH\0TARGET\0
 *
 * In a checkpoint, "t MICROSECONDS " before a record gives the time of its last change, since 1970.
 *
 * A parsed tree cannot reach outside its folder: each path is relative, has no empty, "." or ".." part, occurs once,
 * and follows the entry of the folder that holds it. Link targets are kept as they are, and are never followed.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#include "common/buf.h"
#include "common/err.h"
#include "common/hash.h"

enum { TREE_MANIFEST_MAX = 256 << 20, TREE_DEPTH_MAX = 200 };

/* A tree with nothing but a file of this name stands for that file, rather than for a folder. */
#define LONE_FILE ".spate-file"

enum entry_kind { ENTRY_FOLDER = 'd', ENTRY_FILE = 'f', ENTRY_LINK = 'l' };

struct tree_entry {
    enum entry_kind kind;
    unsigned mode;       /* permission bits only */
    int64_t size;        /* of a file */
    const char *hash;    /* of a file */
    const char *path;    /* any bytes but NUL */
    const char *target;  /* of a link */
    int64_t modified_us; /* 0: not kept */
};

/* Zeroed is empty. Entries are in the order of tree_path_compare(), and point into the manifest. */
struct tree {
    struct hash name;
    struct buf manifest;
    struct tree_entry *entries;
    size_t count, files;
    int64_t bytes;
};

/* Adds a record to a manifest, which starts as an empty buffer. */
void manifest_add(struct buf *manifest, const struct tree_entry *entry);
/* Takes over the manifest, also on failure. An empty buffer gives the empty tree. */
int tree_parse(struct tree *tree, struct buf *manifest, struct err *err);
void tree_free(struct tree *tree);
#define auto_tree __attribute__((cleanup(tree_free)))

bool tree_name_is_empty(const char *name);
bool tree_differs_only_in_times(const struct tree *a, const struct tree *b);
/* NULL when there is none. */
const struct tree_entry *tree_find(const struct tree *tree, const char *path);
/* What the folder `path` holds, as a tree of its own. A file gives a lone file. */
int tree_part(const struct tree *tree, const char *path, struct tree *part, struct err *err);

struct placed_tree {
    const char *folder; /* "" is the top */
    struct tree tree;
};

/* One tree that holds each of the others in its folder. No folder may lie inside another. It reorders `placed`. */
int tree_join(struct placed_tree *placed, size_t count, struct tree *whole, struct err *err);

/* Bytewise, but with each folder's contents straight after it. */
int tree_path_compare(const char *a, const char *b);
bool tree_path_is_valid(const char *path);
/* "./a//b/" becomes "a/b", and "." becomes "". NULL for an absolute path, or one with "..". The caller frees it. */
char *tree_path_clean(const char *path);
/* A file's time as an entry holds it. */
int64_t tree_time_of(struct timespec time);
/* Follows no link at the end of the path. Does nothing for 0, or where the file system refuses. */
void tree_time_set(int folder, const char *path, int64_t modified_us);
/* Opens the folder `path` (clean; "" is `root` itself) below `root` without following any link; with `make`, it makes
 * what is missing. Returns -1 with errno set. */
int open_beneath(int root, const char *path, bool make);
/* The same for the folder that holds `path`. `name` gets the rest of the path. */
int open_parent_beneath(int root, const char *path, bool make, const char **name);
