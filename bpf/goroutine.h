/* Finds the goroutine that a Go thread has left for its system stack, where no frame pointer leads
 * back. Compiled for BPF and the host, as part of unwind_step.h. */
#pragma once

#include "bpf/unwind_memory.h"

/* The start of the runtime's `g`, the same from Go 1.18 on. */
struct goroutine {
    uint64_t stack_low, stack_high, guards[2], panic, defer;
    uint64_t thread; /* its `m`, which starts with the address of the system stack's `g` */
    uint64_t sp, pc, self, context;
    uint64_t rest[3]; /* the link register and frame pointer; before Go 1.25, after another word */
};

/* Where `m` has the current goroutine from Go 1.25 on. It was one word further. */
#define GO_CURRENT_OFFSET 184

struct goroutine_place {
    uint64_t thread, address;
    uint64_t sp, pc, link, fp, stack_high;
};

/* `system` is what the register for `g` holds. False unless that is the `g` of a system stack,
 * whose thread has a goroutine. */
UNWIND_INLINE bool goroutine_find(void *memory, uint64_t system, struct goroutine_place *place)
{
    uint64_t word = 0;
    if (!unwind_read(memory, system + __builtin_offsetof(struct goroutine, thread), &place->thread,
                     sizeof word) ||
        !unwind_read(memory, place->thread, &word, sizeof word) || word != system)
        return false;
    for (uint64_t older = 0; older < 2; older++) {
        struct goroutine found;
        if (!unwind_read(memory, place->thread + GO_CURRENT_OFFSET + 8 * older, &word, 8) ||
            !unwind_read(memory, word, &found, sizeof found) || found.thread != place->thread)
            continue;
        *place = (struct goroutine_place){.thread = found.thread,
                                          .address = word,
                                          .sp = found.sp,
                                          .pc = found.pc,
                                          .link = older ? found.rest[1] : found.rest[0],
                                          .fp = older ? found.rest[2] : found.rest[1],
                                          .stack_high = found.stack_high};
        return found.sp >= found.stack_low && found.sp < found.stack_high;
    }
    return false;
}
