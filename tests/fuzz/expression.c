/* The input is a DWARF expression. */
#include "aggregate/binary/cfi_evaluate.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct cursor input)
{
    struct frame_registers registers = {0};
    frame_register_set(&registers, ARCH_SP, 0x1000);
    frame_register_set(&registers, ARCH_FP, UINT64_C(1) << 63);
    struct cfi_frame frame = {&registers, fuzz_read_memory, NULL};
    uint64_t result = 0;
    bool as_frame_address = cfi_evaluate(input, &frame, NULL, &result);
    bool as_register = cfi_evaluate(input, &frame, &(uint64_t){0x2000}, &result);
    return as_frame_address || as_register;
}
