/* The table that Go's runtime keeps of its own functions (pclntab), from Go 1.18 on. It survives
 * stripping, and gives names, lines, inlined calls and frame sizes. Only the pieces that an address
 * needs are read. One thread at a time. */
#pragma once

#include "aggregate/binary/elf_file.h"
#include "aggregate/binary/source_line.h"
#include "aggregate/binary/symbol_table.h"
#include "bpf/rule.h"

struct go_table;

/* NULL if the file has none. `file` must outlive the table. */
struct go_table *go_table_new(const struct elf_file *file);
void go_table_free(struct go_table *table);

/* False if `address` is not in Go code. Otherwise it gives the rule, and the address until which
 * that applies. */
bool go_table_rule(struct go_table *table, uint64_t address, uint64_t *until,
                   struct unwind_rule *rule);

/* Adds nothing if `address` is not in Go code. */
void go_table_lines(struct go_table *table, uint64_t address, struct source_lines *lines);

void go_table_visit(struct go_table *table, symbol_fn *visit, void *context);

/* The first address after `address` at which Go code starts, or UINT64_MAX. */
uint64_t go_table_start_after(const struct go_table *table, uint64_t address);
