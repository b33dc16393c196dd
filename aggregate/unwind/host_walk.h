/* Finishes a walk that BPF handed over, with the same step and the same rules. Where those are not
 * enough, it turns to the file's full call-frame information, or to its instructions. Workers only.
 */
#pragma once

#include "aggregate/unwind/native_stack.h"
#include "aggregate/unwind/rule_cache.h"
#include "aggregate/unwind/stack_copy.h"

/* Adds frames to `stack` from the copy's registers on, and sets its state. */
void host_walk(struct native_stack *stack, const struct stack_copy *copy, uint64_t initial_sp,
               struct rule_cache *rules);
