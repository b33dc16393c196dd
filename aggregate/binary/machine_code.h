/* What can be proved about code that has no call-frame information by reading its instructions.
 * This is the host's part of the architecture seam. */
#pragma once

#include "aggregate/binary/cfi_evaluate.h"
#include "aggregate/binary/elf_file.h"
#include "bpf/rule.h"

/* The first signal trampoline that touches the offsets from `begin` to `end`, a block at most. */
struct elf_extent machine_code_find_sigreturn(const struct elf_file *file, uint64_t begin,
                                              uint64_t end);

/* lld writes no rules for its PLT. If `address` is in one, this gives its rule, and the address
 * until which that applies. */
bool machine_code_plt_rule(const struct elf_file *file, uint64_t address, uint64_t *until,
                           struct unwind_rule *rule);

/* Follows the code from `offset`, where a frame will resume, to its return, and derives the frame's
 * rule from what it does to the stack on the way. False if it meets anything that it cannot be
 * sure of. `registers` is NULL unless the frame was interrupted. */
bool machine_code_derive_rule(const struct elf_file *file, uint64_t offset,
                              const uint64_t *registers, struct unwind_rule *rule);
