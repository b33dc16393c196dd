/* CPython 3.7 to 3.15. BPF walks its frames (bpf/python.bpf.h); this side tells BPF where each
 * interpreter is, and turns the code IDs of a sample into names and lines. */
#pragma once

#include "aggregate/runtime/runtime.h"

extern const struct runtime_type cpython_runtime;
