/* The dynamic symbol table, found as the loader finds it, so section headers are not needed. */
#pragma once

#include "aggregate/binary/elf_file.h"

struct symbol_source {
    struct elf_extent symbols, names;
};

/* Empty if the file has none. */
struct symbol_source dynamic_symbols_locate(const struct elf_file *file);

/* NULL if it cannot be read. The caller frees it. */
char *dynamic_symbols_name(const struct elf_file *file, uint32_t index);

/* Finds a symbol that the file defines and exports, in a few small reads. */
bool dynamic_symbols_find(const struct elf_file *file, const char *name, GElf_Sym *symbol);
