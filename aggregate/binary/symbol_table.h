/* The functions of one ELF file, by address: from .symtab, else from the dynamic symbols. The index
 * takes 12 bytes a function; names stay in the file until they are asked for. Immutable. */
#pragma once

#include "aggregate/binary/elf_file.h"

struct symbol_table;

/* `file` must outlive the table. */
struct symbol_table *symbol_table_new(const struct elf_file *file);
void symbol_table_free(struct symbol_table *table);

/* About what symbol_table_bytes() would give, without reading the symbols. */
size_t symbol_table_estimate_bytes(const struct elf_file *file);

/* Where the function around an address starts, as far as call-frame information tells. A symbol
 * that states no size names nothing beyond that. */
struct function_bound {
    uint64_t earliest;
    bool is_exact;
};

/* The name of the symbol that covers `address`, or NULL. The caller frees it. */
char *symbol_table_find(const struct symbol_table *table, uint64_t address,
                        struct function_bound bound);

/* Passes each function's address and name to `visit`. */
typedef void symbol_fn(void *context, uint64_t address, const char *name);
void symbol_table_visit(const struct symbol_table *table, symbol_fn *visit, void *context);

size_t symbol_table_bytes(const struct symbol_table *table);
