/* The rules of .gitignore files, as a stack: those added later win. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed is empty. */
struct ignore {
    struct ignore_rule *rules;
    size_t count;
};

/* Adds the lines of a file. `base` is the length of its folder's path with the slash, within the paths to be tested. */
void ignore_add(struct ignore *ignore, const char *text, size_t base);
/* Drops all but the first `count` rules; with 0 it frees them. */
void ignore_drop(struct ignore *ignore, size_t count);
bool ignore_matches(const struct ignore *ignore, const char *path, bool is_folder);
/* Whether any rule is about the path, a negated one included. */
bool ignore_mentions(const struct ignore *ignore, const char *path, bool is_folder);
