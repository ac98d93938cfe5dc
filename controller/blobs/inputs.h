/* A run's inputs, from its submission to its jobs' start orders. */
#pragma once

#include "policies/model/model.h"
#include "policies/source.h"

#define INPUT_IS_STORAGE "it takes in the fleet's own storage; use run:ID for another run's outputs"

/* Refuses inputs that no job could get, before a machine is rented for them. `lineage` may be NULL. A dry run has sent
 * no files. */
int inputs_check(const struct run_spec *spec, const json_t *lineage, bool dry_run, struct err *err);

/* The tree that the run must have from this source, or NULL. */
const char *input_pinned(const json_t *lineage, const char *source);
void input_pin(json_t *lineage, const char *source, const char *tree);
/* The entry of the server's `host_paths` that holds the source; or NULL. */
const char *input_host_root(const struct source *source, struct err *err);
