/* arm64's side of arch.h. */
#pragma once

#include <stdint.h>

enum {
    ARCH_RESULT = 0,
    ARCH_GOROUTINE = 28,
    ARCH_FP = 29,
    ARCH_RETURN = 30,
    ARCH_SP = 31,
    ARCH_PC = 32,
    ARCH_REGISTER_COUNT = 33,
};

#define ARCH_HAS_LINK_REGISTER 1
#define ARCH_CALLEE_SAVED (0x7ffULL << 19)
#define ARCH_INSTRUCTION_ALIGNMENT 4
#define ARCH_RED_ZONE 16 /* the ABI has none, but Go keeps its frame pointer there */
#define ARCH_SIGNAL_STACK_OFFSET 144
#define ARCH_SIGNAL_CONTEXT_OFFSET 312

/* gcc and Go save registers at the far end of a frame. */
typedef int32_t arch_slot_offset;

/* The kernel's struct sigcontext, after the fault address. */
struct arch_signal_context {
    uint64_t x[31], sp, pc;
};

static inline void arch_registers_from_signal(uint64_t *registers,
                                              const struct arch_signal_context *context)
{
    __builtin_memcpy(registers, context, sizeof *context);
}

/* Pointer authentication signs it in the bits that addresses do not use. How many those are depends
 * on the kernel, which puts the initial stack at the top of the rest. */
static inline uint64_t arch_code_address(uint64_t saved, uint64_t initial_sp)
{
    uint64_t mask = initial_sp | UINT32_MAX;
    for (unsigned shift = 1; shift <= 16; shift *= 2)
        mask |= mask >> shift;
    return saved & mask;
}
