/* The architecture seam, for BPF and the host alike: registers, calls and the signal frame. What
 * only the kernel side needs is in arch.bpf.h, and instructions are in aggregate/binary.
 *
 * Registers have their DWARF numbers. Each architecture defines:
 *   ARCH_FP, ARCH_SP, ARCH_PC   the frame pointer, stack pointer and program counter
 *   ARCH_RETURN                 the column of the return address
 *   ARCH_HAS_LINK_REGISTER      whether a call leaves it in that register, and not on the stack
 *   ARCH_RESULT, ARCH_GOROUTINE the result of a system call; where Go keeps its `g`
 *   ARCH_CALLEE_SAVED           a bit for each register that survives a call
 *   ARCH_INSTRUCTION_ALIGNMENT
 *   ARCH_RED_ZONE               code may keep data this far below the stack pointer
 *   ARCH_SIGNAL_*_OFFSET        from the stack pointer, once a handler has returned to the
 *                               trampoline, to the stack_t and to struct arch_signal_context
 *   arch_slot_offset            holds the distance of a saved register from the frame address
 *   arch_code_address()         removes what a saved return address has besides the address */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "bpf/arch_x86_64.h"
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "bpf/arch_arm64.h"
#else
#error "only x86-64 and arm64 are supported"
#endif

/* What a call pushes. */
#define ARCH_CALL_BYTES (ARCH_HAS_LINK_REGISTER ? 0 : 8)
