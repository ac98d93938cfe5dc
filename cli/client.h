/*
 * Calls to the controller, over SPATE_HOME/spated.sock or SPATE_URL. They block, and share one kept connection.
 * An error that the controller answers keeps its message, and its kind follows from the status. ERR_RETRYABLE means
 * that the controller could not be reached, broke off, or is busy.
 */
#pragma once

#include "common/buf.h"
#include "common/err.h"
#include "common/json.h"
#include "common/units.h"

/* SPATE_HOME, or its default. Ends the program when there is neither. */
const char *client_home(void);
/* Whether SPATE_URL is set. */
bool client_is_remote(void);

/* Returns the answer's JSON (JSON null for an empty one), or NULL. `body` is borrowed and may be NULL. */
json_t *client_json(const char *method, const char *path, const json_t *body, struct err *err);

struct call {
    const char *method, *path;
    const char *content_type; /* of the body; NULL is application/octet-stream */
    const void *body;
    size_t length;
    ms_t patience; /* the longest silence; 0 is two minutes, NEVER waits for ever */
    /* Takes a successful answer's body as it arrives; -1 ends the call. Without it the body is added to `into`. */
    int (*take)(void *arg, const char *bytes, size_t length, struct err *err);
    void *arg;
    struct buf *into; /* may be NULL */
    int64_t *next;    /* gets where the next page starts, or 0; may be NULL */
};

/* Returns the HTTP status, which is below 300, or -1. */
int client_call(const struct call *call, struct err *err);
/* A call connects by itself. This tells a controller that is not there from one that breaks off. */
int client_connect(struct err *err);
void client_close(void);
/* For the child of a fork, whose calls must not share the parent's connection. Returns that one's socket. */
int client_detach(void);
/* Fails, saying that the answer was not a controller's. */
int client_garbled(struct err *err);

/* Hands the pages of a list, up to `limit` rows in all, to `take`, which may change them. 1 when more rows exist. */
typedef int page_fn(void *arg, struct buf *page, struct err *err);
int client_pages(const char *path, int64_t limit, page_fn *take, void *arg, struct err *err);
/* The same, as one array. */
json_t *client_list(const char *path, int64_t limit, bool *more, struct err *err);

/* Adds `text` to a path as one segment. */
void path_add_segment(struct buf *path, const char *text);
/* Adds a query parameter, unless `value` is NULL. */
void path_add_query(struct buf *path, const char *name, const char *value);
/* "/v1/runs/ID" and then `rest`. The caller frees it. */
char *run_path(const char *id, const char *rest);
