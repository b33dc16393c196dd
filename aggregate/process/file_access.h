/* Opening a target's files safely: inside its root, regular files only, and only the very inode
 * that it mapped. These calls can block, so only workers make them. */
#pragma once

#include "aggregate/process/mapped_file.h"

/* A descriptor of the mapping's file, or -1. `*valid_from_ns` gets the earliest time at which a
 * mapping of this inode is known to have had today's contents. */
int file_access_open(const struct mapping *mapping, const struct lineage *lineage,
                     int64_t *valid_from_ns);
