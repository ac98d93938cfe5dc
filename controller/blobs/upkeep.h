/* Drops the files that no run refers to or whose `retention` is over, and keeps the bucket in step with the folder. */
#pragma once

#include "common/units.h"

/* Keeps a tree for some hours, while it is on its way into a run. */
void upkeep_pin(const char *tree);
/* Keeps it for at least that long. */
void upkeep_pin_for(const char *tree, ms_t duration);
/* The model refers to it now, or never will. */
void upkeep_unpin(const char *tree);
/* There may be something to drop or to save. */
void upkeep_soon(void);
