/* Visits what a snapshot would hold, in the order of a tree. */
#pragma once

#include <sys/stat.h>

#include "common/files/snapshot.h"

struct found {
    int folder; /* open, and holds `name`; not given for a folder */
    const char *name, *path;
    struct stat status;
};

typedef int walk_fn(void *arg, const struct found *found, struct err *err);

int walk(const struct snapshot_options *options, walk_fn *visit, void *arg, struct err *err);
/* For a path that could not be read, as errno says. Returns 0 when it is to be left out, or -1. */
int walk_unread(const struct snapshot_options *options, const char *path, struct err *err);
