/* Opening a target's files safely: inside its root, regular files only, and only the very inode
 * that it mapped. These calls can block, so only workers make them. */
#pragma once

#include "aggregate/process/mapped_file.h"

/* A descriptor of the regular file at `path`, or -1. Symbolic links resolve inside the root of
 * process `pid`, and the last component may not be one unless `follow`. */
int file_access_open_in_root(uint32_t pid, const char *path, bool follow);

/* A descriptor of the mapping's file, or -1. `*valid_from_ns` gets the earliest time at which a
 * mapping of this inode is known to have had today's contents. */
int file_access_open(const struct mapping *mapping, const struct lineage *lineage,
                     int64_t *valid_from_ns);
