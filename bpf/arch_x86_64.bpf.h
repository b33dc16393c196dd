/* x86-64's side of arch.bpf.h. */
#pragma once

#include "bpf/arch.h"
#include "bpf/kernel_types.bpf.h"

/* struct pt_regs, whose layout is ABI. It also opens the context of a perf event program. */
struct arch_saved_registers {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
    uint64_t ip, cs, flags, sp, ss;
};

static __always_inline bool arch_in_user_mode(const volatile struct arch_saved_registers *saved)
{
    return saved->cs & 3;
}

static __always_inline bool arch_is_32_bit(const struct arch_saved_registers *saved)
{
    return (uint16_t)saved->cs == 0x23;
}

static __always_inline bool arch_has_user_state(const struct arch_saved_registers *saved)
{
    return saved->ip || saved->sp;
}

static __always_inline void arch_registers_from_saved(uint64_t *registers,
                                                      const struct arch_saved_registers *saved)
{
    const uint64_t in_dwarf_order[ARCH_REGISTER_COUNT] = {
        saved->ax,  saved->dx,  saved->cx,  saved->bx,  saved->si,  saved->di,
        saved->bp,  saved->sp,  saved->r8,  saved->r9,  saved->r10, saved->r11,
        saved->r12, saved->r13, saved->r14, saved->r15, saved->ip,
    };
    __builtin_memcpy(registers, in_dwarf_order, sizeof in_dwarf_order);
}

static __always_inline uint64_t arch_thread_pointer(struct task_struct *task)
{
    return BPF_CORE_READ(task, thread.fsbase);
}

static __always_inline bool arch_thread_pointer_may_lag(void)
{
    return false;
}

static __always_inline bool arch_is_own_descriptor(uint64_t descriptor, uint64_t thread_pointer)
{
    return descriptor == thread_pointer;
}
