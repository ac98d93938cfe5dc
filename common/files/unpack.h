/* Trees into folders. This blocks. It follows no link, whether the tree holds it or the folder did before. */
#pragma once

#include "common/files/cas.h"

enum unpack_mode {
    UNPACK_COPY,      /* files of their own, with the tree's modes and times */
    UNPACK_READ_ONLY, /* without write permission, and sharing the store's disk space */
    UNPACK_MOVE,      /* as UNPACK_COPY, but out of a store that is thrown away afterwards */
};

/*
 * Writes a whole tree into `within` (or NULL) below `folder`, making both when they are missing. What is in the way is
 * replaced, except a folder that is not empty; all else stays.
 */
int unpack(struct cas *cas, const char *tree, const char *folder, const char *within, enum unpack_mode mode,
           struct err *err);
/* The same for a tree that is at hand. The store needs only the content of its files. */
int unpack_tree(struct cas *cas, const struct tree *tree, const char *folder, const char *within, enum unpack_mode mode,
                struct err *err);
