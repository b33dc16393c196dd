/* The architecture seam, for BPF and the host alike: register numbers and the signal frame.
 * What only the kernel side needs is in arch.bpf.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if !defined(__x86_64__) && !defined(__TARGET_ARCH_x86)
#error "only x86-64 is supported"
#endif

/* DWARF register numbers. The return address column holds the program counter. */
enum {
    ARCH_AX = 0,
    ARCH_BX = 3,
    ARCH_FP = 6,
    ARCH_SP = 7,
    ARCH_PC = 16,
    ARCH_REGISTER_COUNT = 17,
};

#define ARCH_CALLEE_SAVED (1U << ARCH_BX | 1U << ARCH_FP | 0xfU << 12)

/* Code may keep data this far below the stack pointer, and rules in epilogues point there. */
#define ARCH_RED_ZONE 128

/* The start of the kernel's struct sigcontext. */
struct arch_signal_context {
    uint64_t r8_to_r15[8];
    uint64_t di, si, bp, bx, dx, ax, cx, sp, ip;
};

/* Its distance from the stack pointer, once a handler has returned to the trampoline. */
#define ARCH_SIGNAL_CONTEXT_OFFSET 40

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
