/* Keeps the kernel's view of a process: the mappings that its stacks have run through. Workers
 * only. */
#pragma once

#include "aggregate/unwind/native_stack.h"
#include "bpf/sampler.h"

/* Adds the mappings of `stack`, so that BPF can walk the next such stack by itself. If `is_wrong`,
 * all that the view held before goes. Reads. */
void process_view_update(struct sampler *sampler, const struct sample_record *sample,
                         const struct native_stack *stack, bool is_wrong);
