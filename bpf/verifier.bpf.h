/* Bounds and loops, in the forms that every supported kernel's verifier can follow. */
#pragma once

#include <stdbool.h>

#include "bpf/kernel_types.bpf.h"

static __always_inline uint64_t opaque(uint64_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* The compiler must not test a copy of an index and then use the original. */
static __always_inline bool index_below(uint64_t *index, uint64_t limit)
{
    *index = opaque(*index);
    return *index < limit;
}

/* Counts to the lesser of a constant and a variable. The compiler must not fold the two tests into
 * one for equality, in which older verifiers see no bound. */
#define FOR_BOUNDED(index, constant, variable)                                                     \
    _Pragma("nounroll") for (uint64_t index = 0;                                                   \
                             (index) < (constant) && opaque(index) < (variable); (index)++)

static __always_inline uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Reads the target's memory. `limit` is a constant. */
static __always_inline bool read_at_most(void *out, uint64_t size, uint64_t limit, uint64_t address)
{
    return index_below(&size, limit + 1) && !bpf_probe_read_user(out, size, (const void *)address);
}

/* Defines the global function `name`, which calls `step` until that returns 0, at most 2,048 times.
 * Two nested loops spare the verifier from following each turn. */
#define DEFINE_LOOP(name, step)                                                                    \
    __noinline int name##_32(void)                                                                 \
    {                                                                                              \
        _Pragma("nounroll") for (int i = 0; i < 32; i++) if (!step()) return 0;                    \
        return 1;                                                                                  \
    }                                                                                              \
    __noinline int name(void)                                                                      \
    {                                                                                              \
        _Pragma("nounroll") for (int i = 0; i < 64; i++) if (!name##_32()) return 0;               \
        return 1;                                                                                  \
    }
