/* Turns a file's call-frame information, and Go's table, into the fixed-size rules of bpf/rule.h.
 */
#pragma once

#include "aggregate/binary/binary.h"

/* A rule, and the file offset from which it applies, until that of the next. */
struct rule_span {
    uint64_t offset;
    struct unwind_rule rule;
};

/* RULE_HOST if the row does not fit. */
struct unwind_rule rule_from_row(const struct cfi_row *row, const struct cfi_common *common);

/* Covers the file offsets from `begin` to `end`, code or not, with spans. Stops when `capacity`
 * spans are written. Returns their number. It needs the binary's lock. */
size_t rule_compile(struct binary *binary, uint64_t begin, uint64_t end, struct rule_span *spans,
                    size_t capacity);
