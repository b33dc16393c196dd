/* The input is a CIE and an FDE, as they follow each other in .eh_frame. */
#include "aggregate/binary/cfi_evaluate.h"
#include "aggregate/binary/rule_compile.h"
#include "tests/fuzz/fuzz.h"

struct progress {
    const struct cfi_function *function;
    uint64_t covered_until;
};

static bool use_row(void *context, const struct cfi_row *row)
{
    struct progress *progress = context;
    g_assert(row->begin == progress->covered_until);
    g_assert(row->begin < row->end && row->end <= progress->function->end);
    progress->covered_until = row->end;

    rule_from_row(row, &progress->function->common);
    struct frame_registers registers = {.known = UINT32_MAX, .values[ARCH_SP] = row->begin};
    struct frame_registers caller;
    cfi_apply_row(row, &(struct cfi_frame){&registers, fuzz_read_memory, NULL}, &caller);
    return true;
}

static struct cursor take_body(struct cursor *input)
{
    struct cursor entry = cursor_take(input, cursor_unsigned(input, 4));
    cursor_take(&entry, 4);
    return entry;
}

bool fuzz(struct cursor input)
{
    struct cfi_common common;
    struct cfi_function function;
    if (!cfi_decode_common(take_body(&input), &common) ||
        !cfi_decode_function(take_body(&input), 0x400000, &common, &function))
        return false;
    struct progress progress = {&function, function.begin};
    return !cfi_run(&function, use_row, &progress);
}
