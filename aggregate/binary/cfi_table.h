/* Finds the FDE for an address, reading only the few pages of the file that lead to it. What
 * .eh_frame lacks is sought in .debug_frame, unless that is compressed. One thread at a time. */
#pragma once

#include "aggregate/binary/cfi_program.h"
#include "aggregate/binary/elf_file.h"

struct cfi_table;

/* `file` must outlive the table. */
struct cfi_table *cfi_table_new(const struct elf_file *file);
void cfi_table_free(struct cfi_table *table);

/* On success `function` is valid until the next call. Otherwise its begin and end give the range
 * of addresses, around this one, to which the failure applies. */
enum unwind_failure cfi_table_find(struct cfi_table *table, uint64_t address,
                                   struct cfi_function *function);

/* The FDE that is stored after `function`'s, wherever its code is. */
bool cfi_table_following(struct cfi_table *table, const struct cfi_function *function,
                         struct cfi_function *following);

size_t cfi_table_bytes(const struct cfi_table *table);
