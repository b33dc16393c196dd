/* The kernel side of the architecture seam: saved registers and the thread pointer. Of those that
 * need a word:
 *   arch_has_user_state()          false for a worker that the kernel runs inside a process
 *   arch_thread_pointer_may_lag()  true only for a process's sole thread
 *   arch_is_own_descriptor()       whether this is what pthread_self() gives that thread */
#pragma once

#ifdef __TARGET_ARCH_arm64
#include "bpf/arch_arm64.bpf.h"
#else
#include "bpf/arch_x86_64.bpf.h"
#endif
