/* Finds the separate file that has a binary's symbols or DWARF: by build ID or debug link, in the
 * target's own root or on the host; or else packed in the binary as MiniDebugInfo. Workers only. */
#pragma once

#include "aggregate/process/mapped_file.h"

#define DEFAULT_DEBUG_DIRECTORY "/usr/lib/debug"

/* `host_directories` is a list of strings. NULL if there is no such file. Reads. */
struct elf_file *debug_file_find(const struct elf_file *binary, const char *path,
                                 const struct lineage *lineage, const GPtrArray *host_directories);

/* The file that dwz has moved some of `dwarf` into, or NULL. Reads. */
struct elf_file *debug_file_find_shared(const struct elf_file *dwarf, const struct lineage *lineage,
                                        const GPtrArray *host_directories);

/* `file` may be NULL. */
bool debug_file_has_dwarf(const struct elf_file *file);
