/* Finds the separate file that has a stripped binary's symbols: by build ID or debug link, in the
 * target's own root or on the host; or else packed in the binary as MiniDebugInfo. Workers only. */
#pragma once

#include "aggregate/process/mapped_file.h"

#define DEFAULT_DEBUG_DIRECTORY "/usr/lib/debug"

/* `host_directories` is a list of strings. NULL if there is no such file. Reads. */
struct elf_file *debug_file_find(const struct elf_file *binary, const char *path,
                                 const struct lineage *lineage, const GPtrArray *host_directories);
