/* x86-64's side of arch.h. */
#pragma once

#include <stdint.h>

enum {
    ARCH_RESULT = 0,
    ARCH_FP = 6,
    ARCH_SP = 7,
    ARCH_GOROUTINE = 14,
    ARCH_PC = 16,
    ARCH_RETURN = ARCH_PC,
    ARCH_REGISTER_COUNT = 17,
};

#define ARCH_HAS_LINK_REGISTER 0
#define ARCH_CALLEE_SAVED (1ULL << 3 | 1ULL << ARCH_FP | 0xfULL << 12)
#define ARCH_INSTRUCTION_ALIGNMENT 1
#define ARCH_RED_ZONE 128
#define ARCH_SIGNAL_STACK_OFFSET 16
#define ARCH_SIGNAL_CONTEXT_OFFSET 40

typedef int16_t arch_slot_offset;

/* The start of the kernel's struct sigcontext. */
struct arch_signal_context {
    uint64_t r8_to_r15[8];
    uint64_t di, si, bp, bx, dx, ax, cx, sp, ip;
};

static inline void arch_registers_from_signal(uint64_t *registers,
                                              const struct arch_signal_context *context)
{
    registers[0] = context->ax;
    registers[1] = context->dx;
    registers[2] = context->cx;
    registers[3] = context->bx;
    registers[4] = context->si;
    registers[5] = context->di;
    registers[6] = context->bp;
    registers[7] = context->sp;
    for (int i = 0; i < 8; i++)
        registers[8 + i] = context->r8_to_r15[i];
    registers[ARCH_PC] = context->ip;
}

static inline uint64_t arch_code_address(uint64_t saved, uint64_t initial_sp)
{
    (void)initial_sp;
    return saved;
}
