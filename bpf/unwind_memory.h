/* How a step reads the target's memory. Whoever includes unwind_step.h defines this function. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UNWIND_INLINE static inline __attribute__((always_inline))

/* `out` may be overwritten even if it fails. */
UNWIND_INLINE bool unwind_read(void *memory, uint64_t address, void *out, uint32_t size);
