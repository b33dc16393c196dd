/* Turns a file's call-frame information into the fixed-size rules of bpf/rule.h. */
#pragma once

#include "aggregate/binary/cfi_table.h"
#include "bpf/rule.h"

/* A rule, and the file offset from which it applies, until that of the next. */
struct rule_span {
    uint64_t offset;
    struct unwind_rule rule;
};

/* RULE_HOST if the row does not fit. */
struct unwind_rule rule_from_row(const struct cfi_row *row, const struct cfi_common *common);

/* Covers the file offsets from `begin` to `end`, code or not, with spans. Stops when `capacity`
 * spans are written. Returns their number. */
size_t rule_compile(const struct elf_file *file, struct cfi_table *table, uint64_t begin,
                    uint64_t end, struct rule_span *spans, size_t capacity);
