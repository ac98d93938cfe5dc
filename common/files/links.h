/* Links travel without what they point to, so one that leads out of its tree arrives broken. */
#pragma once

#include "common/files/tree.h"

/* The first link to something that the tree lacks, or NULL. */
const struct tree_entry *tree_stray_link(const struct tree *tree);
