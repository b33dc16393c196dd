/* Decides where in the native stack each Python frame belongs, and which native frames are only the
 * interpreter getting from one Python frame to the next. */
#pragma once

#include "aggregate/runtime/runtime.h"

/* `anchors` has, for each of the stack's frames, an address within the C frame that runs it, or 0
 * if none is known. */
void interleave_python(struct runtime_stack *stack, const uint64_t *anchors,
                       const struct native_stack *native);
