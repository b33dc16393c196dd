/* Names PLT stubs, which have no symbols, after the function that they lead to. */
#pragma once

#include "aggregate/binary/elf_file.h"

#define PLT_SUFFIX "@plt"

struct plt_target {
    uint64_t stub;     /* its address */
    char *symbol;      /* or NULL; the caller frees it */
    uint64_t resolver; /* or else the address of the file's own indirect function, or 0 */
};

/* Empty unless `address` is in a stub. */
struct plt_target plt_target_at(const struct elf_file *file, uint64_t address);
