/* arm64's side of arch.bpf.h. */
#pragma once

#include "bpf/arch.h"
#include "bpf/kernel_types.bpf.h"

/* The start of struct pt_regs. Up to `pstate` it is ABI, and opens the context of a perf event
 * program. */
struct arch_saved_registers {
    uint64_t x[31], sp, pc, pstate;
    uint64_t original_x0;
    int32_t system_call;
};

static __always_inline bool arch_in_user_mode(const volatile struct arch_saved_registers *saved)
{
    return !(saved->pstate & 0xf);
}

static __always_inline bool arch_is_32_bit(const struct arch_saved_registers *saved)
{
    return saved->pstate & 0x10;
}

/* A new thread has its parent's registers on an empty stack, which clone's rules do not allow for.
 */
static __always_inline bool arch_has_user_state(const struct arch_saved_registers *saved)
{
    enum { CLONE = 220, CLONE3 = 435 };
    bool is_clone = saved->system_call == CLONE || saved->system_call == CLONE3;
    return (saved->pc || saved->sp) && !(is_clone && !saved->x[0] && saved->x[1]);
}

static __always_inline void arch_registers_from_saved(uint64_t *registers,
                                                      const struct arch_saved_registers *saved)
{
    __builtin_memcpy(registers, saved, ARCH_REGISTER_COUNT * sizeof *registers);
}

static __always_inline uint64_t arch_thread_pointer(struct task_struct *task)
{
    return BPF_CORE_READ(task, thread.uw.tp_value);
}

/* A program sets the register by itself, and the kernel learns of it at the next task switch. */
static __always_inline bool arch_thread_pointer_may_lag(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    return BPF_CORE_READ(task, signal, nr_threads) == 1;
}

/* The descriptor ends at the thread pointer, and its size is the libc's own affair. */
static __always_inline bool arch_is_own_descriptor(uint64_t descriptor, uint64_t thread_pointer)
{
    return thread_pointer - descriptor < 4096;
}
