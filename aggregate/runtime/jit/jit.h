/* Names code that is in no file, from the perf map or the jitdump that its process writes. The
 * frames themselves are walked by their frame pointers. */
#pragma once

#include "aggregate/runtime/runtime.h"

extern const struct runtime_type jit_runtime;
