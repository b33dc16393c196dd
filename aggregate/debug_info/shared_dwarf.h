/* dwz moves what several debug files have in common into one more, which each of them names. */
#pragma once

#include "aggregate/binary/elf_file.h"

struct shared_dwarf {
    char path[PATH_MAX]; /* absolute, or relative to the debug file */
    char build_id_hex[2 * MAX_BUILD_ID_BYTES + 1];
};

/* False if the file names none. */
bool shared_dwarf_read(const struct elf_file *file, struct shared_dwarf *shared);
