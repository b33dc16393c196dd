/* Reads the count slots of bpf/contract.h, so that each repeat of a stack is reported exactly once
 * however the reading and the counting interleave. The collector's alone. */
#pragma once

#include "aggregate/sample.h"

typedef void repeats_fn(void *context, struct sample *sample, uint32_t count);

struct repeats;

struct repeats *repeats_new(const volatile struct cpu_counts *cpus, unsigned cpu_count,
                            repeats_fn *report, void *context);
void repeats_free(struct repeats *repeats);

/* Notes that `sample` has taken its slot, and reports what was left of the stack that it evicted.
 */
void repeats_claim(struct repeats *repeats, struct sample *sample);

/* Reports the repeats since the last call, and lets go of stacks that can have no more. */
void repeats_collect(struct repeats *repeats, int64_t now);
