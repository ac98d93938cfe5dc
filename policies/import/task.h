/* What the two importers share: the job being built, the notes, and the walk over a table of foreign keys. */
#pragma once

#include "common/buf.h"
#include "common/text.h"
#include "policies/reader/tree.h"

struct task {
    struct document *document;
    struct strings *notes;
    json_t *run;        /* keys for the whole run */
    json_t *step;       /* keys of this job; the same object in a plain run */
    struct buf prelude; /* shell lines that come before the task's own */
    bool links;         /* the prelude calls link_to */
    const struct tree *root;
};

/* A foreign key and its value. */
struct entry {
    const struct tree *key, *value;
};

typedef int convert_fn(struct task *task, struct entry entry);

struct rule {
    const char *key;
    convert_fn *convert; /* or NULL, with the reason to leave it out; with neither, the caller reads it */
    const char *why;
};

/* Nulls are skipped, as both tools take them for absent. An unknown key is an error. */
int task_walk(struct task *task, const struct tree *map, const struct rule *rules, const char *what);
/* Its value is NULL when the key is absent or null. */
struct entry entry_of(const struct tree *map, const char *key);

/* Returns 0. */
int add_note(struct task *task, struct entry entry, const char *verdict, const char *fmt, ...)
    __attribute__((format(printf, 4, 5)));
#define approximated(task, entry, ...) add_note(task, entry, "approximated: ", __VA_ARGS__)
#define left_out(task, entry, ...) add_note(task, entry, "left out: ", __VA_ARGS__)
/* Returns -1. */
int cannot_convert(struct task *task, struct entry entry, const char *fmt, ...) __attribute__((format(printf, 3, 4)));
/* The value's text; NULL, with the error set, for a list or map. */
const char *entry_text(struct task *task, struct entry entry);

int copy_text(struct task *task, struct entry entry, json_t *into, const char *key);
convert_fn convert_name, convert_nodes, convert_labels;
/* A size in which a bare number counts GB. */
int set_size(struct task *task, struct entry entry, const char *key, const char *text);
int add_variable(struct task *task, struct entry entry, const char *name, const char *value);
int add_secret(struct task *task, struct entry entry, const char *name);
/* Adds a choice in the run file's spelling, or notes why it cannot. */
void add_gpu(struct task *task, struct entry entry, const char *choice);
/* Fails when every choice was left out. */
int need_gpu(struct task *task, struct entry entry);

/* Adds `path` as one word of the shell, in which a leading ~ is the home folder. */
void add_shell_path(struct buf *script, const char *path);
/* Makes `path` lead to `inner`, a path in the job's folder. */
void add_link(struct task *task, const char *path, const char *inner);
/* Where in the job's folder something goes that the task expects at `path`. The caller frees it. */
char *place_path(struct task *task, const char *path);
/* Has the job fetch a git repository into its folder. `ref` may be NULL. */
int add_clone(struct task *task, struct entry entry, const char *url, const char *ref);
int add_input(struct task *task, struct entry entry, const char *path, const char *source);
/* Sets `key` to the variables, the prelude and the task's own script, which a failing line does not end. */
void set_script(struct task *task, const char *key, const char *variables, const char *script);
/* Notes each variable with the prefix that `script` mentions and `variables` does not set. */
void note_missing_variables(struct task *task, struct entry entry, const char *script, const char *prefix,
                            const char *variables);

int skypilot_convert(struct task *task, const struct tree *stream);
convert_fn skypilot_resources;
int dstack_convert(struct task *task, const struct tree *stream);
convert_fn dstack_resources;
/* With multi-line texts as blocks. The caller frees the text. */
char *yaml_from_json(const json_t *json);
