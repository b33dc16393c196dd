/* Applies a row of call-frame information in full, with every register and DWARF expressions.
 * This is the step that only the host can take. */
#pragma once

#include "aggregate/binary/cfi_program.h"

struct frame_registers {
    uint64_t known; /* a bit for each */
    uint64_t values[ARCH_REGISTER_COUNT];
};

typedef bool cfi_read_fn(void *memory, uint64_t address, void *out, uint32_t size);

struct cfi_frame {
    const struct frame_registers *registers;
    cfi_read_fn *read;
    void *memory;
};

/* Starts with `*initial` on the expression's stack, unless that is NULL. */
bool cfi_evaluate(struct cursor expression, const struct cfi_frame *frame, const uint64_t *initial,
                  uint64_t *result);

/* False if there is no frame address. Registers that cannot be recovered are left unknown. */
bool cfi_apply_row(const struct cfi_row *row, const struct cfi_frame *frame,
                   struct frame_registers *caller);

static inline bool frame_register(const struct frame_registers *registers, uint64_t number,
                                  uint64_t *value)
{
    if (number >= ARCH_REGISTER_COUNT || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void frame_register_set(struct frame_registers *registers, unsigned number,
                                      uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}
