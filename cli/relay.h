/* The CLI's end of a stream (common/stream.h), for `shell` and `forward`. */
#pragma once

#include "cli/command.h"
#include "common/json.h"

#define FLAGS_OF_PLACE                                                                                                 \
    { "task", 't', "N", "the task of a sweep or pipeline (default: the first that runs)" },                            \
    {                                                                                                                  \
        "rank", 0, "N", "the rank of a multi-node job (default: 0)"                                                    \
    }

struct relay {
    const char *run;
    const json_t *order;
    int in, out;
    bool terminal;                       /* pass on resizes, and leave on Enter ~ . as a failure without a message */
    void (*opened)(const json_t *place); /* may be NULL */
};

/* An order with what the flags of FLAGS_OF_PLACE say. */
json_t *relay_order(const struct args *args, struct err *err);
/* Copies both ways until the job's side closes. Returns the command's exit status (0 for a tunnel), or -1. */
int relay_run(const struct relay *relay, struct err *err);
