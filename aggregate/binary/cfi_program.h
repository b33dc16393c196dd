/* Call-frame information: decoding a CIE and an FDE, and running their programs into rows.
 * Pure functions of foreign bytes; what they return points into those bytes. */
#pragma once

#include "aggregate/binary/cursor.h"
#include "bpf/arch.h"
#include "bpf/failure.h"

struct cfi_common {
    uint64_t code_factor;
    int64_t data_factor;
    uint64_t return_column;
    uint8_t address_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    struct cursor program;
};

struct cfi_function {
    uint64_t begin, end; /* addresses */
    struct cfi_common common;
    struct cursor program;
    uint64_t program_address;
};

enum __attribute__((packed)) cfi_place {
    CFI_UNCHANGED,
    CFI_UNDEFINED,
    CFI_AT_CFA,        /* stored at CFA + offset */
    CFI_IS_CFA,        /* equal to CFA + offset */
    CFI_IS_REGISTER,   /* equal to register + offset */
    CFI_AT_EXPRESSION, /* stored where the expression points */
    CFI_IS_EXPRESSION,
};

struct cfi_value {
    uint8_t place;
    uint8_t source_register; /* ARCH_REGISTER_COUNT for one that is not tracked */
    uint32_t expression_size;
    union {
        int64_t offset;
        const uint8_t *expression;
    };
};

struct cfi_row {
    uint64_t begin, end;
    struct cfi_value cfa;
    struct cfi_value registers[ARCH_REGISTER_COUNT];
};

/* Reads a DW_EH_PE_* pointer that is stored at `address`. */
uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t address);

/* `body` is what follows an entry's length and ID. */
bool cfi_decode_common(struct cursor body, struct cfi_common *common);
bool cfi_decode_function(struct cursor body, uint64_t body_address, const struct cfi_common *common,
                         struct cfi_function *function);

/* Passes each row to `visit`, in order, until that returns false. */
typedef bool cfi_row_fn(void *context, const struct cfi_row *row);
enum unwind_failure cfi_run(const struct cfi_function *function, cfi_row_fn *visit, void *context);

enum unwind_failure cfi_row_at(const struct cfi_function *function, uint64_t address,
                               struct cfi_row *row);

static inline struct cursor cfi_expression(const struct cfi_value *value)
{
    return cursor_over(value->expression, value->expression_size);
}
