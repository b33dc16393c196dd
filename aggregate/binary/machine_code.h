/* What can be learned about code that has no call-frame information by reading its instructions.
 * This is the host's part of the architecture seam. */
#pragma once

#include "aggregate/binary/elf_file.h"
#include "bpf/rule.h"

/* The rule of a frame that has used this many bytes of stack, and has saved nothing. */
static inline struct unwind_rule rule_of_bare_frame(int32_t bytes)
{
    return (struct unwind_rule){
        .kind = RULE_TABLE,
        .cfa_register = ARCH_SP,
        .cfa_offset = bytes + ARCH_CALL_BYTES,
        .ra_register = ARCH_HAS_LINK_REGISTER ? ARCH_RETURN : RULE_RA_IN_MEMORY,
        .ra_offset = -ARCH_CALL_BYTES,
    };
}

/* Some linkers write no rules for their PLT. This gives the rule at `address` in such a section,
 * and the address until which that applies. */
struct unwind_rule machine_code_plt_rule(const struct elf_file *file,
                                         const struct elf_section *section, uint64_t address,
                                         uint64_t *until);

/* The address of the word through which the stub around `address` jumps, or 0; and its start. */
uint64_t machine_code_plt_slot(const struct elf_file *file, const struct elf_section *section,
                               uint64_t address, uint64_t *start);

/* Whether a function may return to `offset`: after a call, or to a signal trampoline. */
bool machine_code_is_return_site(const struct elf_file *file, uint64_t offset);

bool machine_code_starts_sigreturn(const struct elf_file *file, uint64_t offset);

/* Whether both the parent and the child of a clone resume at `offset`. */
bool machine_code_follows_clone(const struct elf_file *file, uint64_t offset);

/* Derives the rule of a frame that will resume at `offset`: from what the code does to the stack on
 * its way to a return or, if it never returns, on its way from the function's start.
 * False if no path can be followed. Calls that never return can mislead it, so check the result. */
bool machine_code_derive_rule(const struct elf_file *file, uint64_t offset, bool is_in_call,
                              struct unwind_rule *rule);

/* Whether the code runs straight into a jump that cannot be followed, and leaves the stack alone.
 */
bool machine_code_runs_into_jump(const struct elf_file *file, uint64_t offset);
