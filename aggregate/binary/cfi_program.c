#include "aggregate/binary/cfi_program.h"

#include <dwarf.h>

#define MAX_REMEMBERED_ROWS 16

uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t address)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    bool is_signed = encoding & DW_EH_PE_signed;
    size_t size = sizes[encoding & 7];
    uint64_t value = 0;
    if (size)
        value = is_signed ? (uint64_t)cursor_signed(cursor, size) : cursor_unsigned(cursor, size);
    else if ((encoding & 7) == DW_EH_PE_uleb128)
        value = is_signed ? (uint64_t)cursor_sleb128(cursor) : cursor_uleb128(cursor);
    else
        cursor_fail(cursor);

    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        return address + value;
    if (encoding & 0x70)
        cursor_fail(cursor);
    return value;
}

static bool decode_augmentation(const char *letters, struct cursor data, struct cfi_common *common)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            common->address_encoding = cursor_byte(&data);
        else if (*letters == 'P')
            cfi_read_pointer(&data, cursor_byte(&data) & 0x0f, 0);
        else if (*letters == 'L')
            cursor_byte(&data);
        else if (*letters == 'S')
            common->is_signal_frame = true;
        else if (*letters != 'B' && *letters != 'G') /* arm64's second key; tagged stacks */
            return false;
    }
    return !data.failed;
}

bool cfi_decode_common(struct cursor body, struct cfi_common *common)
{
    *common = (struct cfi_common){.address_encoding = DW_EH_PE_absptr};
    uint8_t version = cursor_byte(&body);
    const char *augmentation = cursor_string(&body);
    if (version == 4 && cursor_unsigned(&body, 2) != 8) /* 8-byte addresses, no segments */
        return false;
    common->code_factor = cursor_uleb128(&body);
    common->data_factor = cursor_sleb128(&body);
    common->return_column = version == 1 ? cursor_byte(&body) : cursor_uleb128(&body);
    common->has_augmentation_data = *augmentation == 'z';

    struct cursor data = {0};
    if (common->has_augmentation_data) {
        data = cursor_take(&body, cursor_uleb128(&body));
        augmentation++;
    }
    common->program = body;
    return decode_augmentation(augmentation, data, common) && !body.failed &&
           (version == 1 || version == 3 || version == 4) &&
           common->return_column < ARCH_REGISTER_COUNT;
}

bool cfi_decode_function(struct cursor body, uint64_t body_address, const struct cfi_common *common,
                         struct cfi_function *function)
{
    const uint8_t *start = body.at;
    function->common = *common;
    function->begin = cfi_read_pointer(&body, common->address_encoding, body_address);
    function->end = function->begin + cfi_read_pointer(&body, common->address_encoding & 0x0f, 0);
    if (common->has_augmentation_data)
        cursor_take(&body, cursor_uleb128(&body));
    function->program = body;
    function->program_address = body_address + (uint64_t)(body.at - start);
    return !body.failed && function->end >= function->begin;
}

struct machine {
    const struct cfi_function *function;
    struct cursor program;
    struct cfi_row row, initial;
    struct cfi_value ignored; /* the column of every register that we do not track */
    /* An expression hides the CFA's register and offset, but a later instruction may set only one
     * of them: OpenSSL's assembly does. */
    struct cfi_value plain_cfa;
    unsigned remembered_count;
    bool overflowed;
    struct cfi_row remembered[MAX_REMEMBERED_ROWS];
};

static uint8_t read_register(struct machine *machine)
{
    uint64_t number = cursor_uleb128(&machine->program);
    return number < ARCH_REGISTER_COUNT ? (uint8_t)number : ARCH_REGISTER_COUNT;
}

static struct cfi_value *column(struct machine *machine, uint8_t number)
{
    return number < ARCH_REGISTER_COUNT ? &machine->row.registers[number] : &machine->ignored;
}

static int64_t read_factored(struct machine *machine, bool is_signed)
{
    uint64_t value =
        is_signed ? (uint64_t)cursor_sleb128(&machine->program) : cursor_uleb128(&machine->program);
    return (int64_t)(value * (uint64_t)machine->function->common.data_factor);
}

static struct cfi_value read_offset(struct machine *machine, enum cfi_place place, bool is_signed)
{
    return (struct cfi_value){.place = place, .offset = read_factored(machine, is_signed)};
}

static struct cfi_value read_expression(struct machine *machine, enum cfi_place place)
{
    struct cursor bytes = cursor_take(&machine->program, cursor_uleb128(&machine->program));
    return (struct cfi_value){
        .place = place, .expression = bytes.at, .expression_size = (uint32_t)cursor_left(&bytes)};
}

static struct cfi_value initial_value(const struct machine *machine, uint8_t number)
{
    return number < ARCH_REGISTER_COUNT ? machine->initial.registers[number] : machine->ignored;
}

/* The instructions whose first operand is the register that they describe. */
static struct cfi_value read_register_rule(struct machine *machine, uint8_t opcode, uint8_t number)
{
    struct cfi_value value = {.place = CFI_UNCHANGED};
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return read_offset(machine, CFI_AT_CFA, opcode == DW_CFA_offset_extended_sf);
    case DW_CFA_GNU_negative_offset_extended:
        value = read_offset(machine, CFI_AT_CFA, false);
        value.offset = (int64_t)(0 - (uint64_t)value.offset);
        return value;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return read_offset(machine, CFI_IS_CFA, opcode == DW_CFA_val_offset_sf);
    case DW_CFA_restore_extended:
        return initial_value(machine, number);
    case DW_CFA_undefined:
        return (struct cfi_value){.place = CFI_UNDEFINED};
    case DW_CFA_same_value:
        return value;
    case DW_CFA_register:
        return (struct cfi_value){.place = CFI_IS_REGISTER,
                                  .source_register = read_register(machine)};
    case DW_CFA_expression:
        return read_expression(machine, CFI_AT_EXPRESSION);
    case DW_CFA_val_expression:
        return read_expression(machine, CFI_IS_EXPRESSION);
    default:
        cursor_fail(&machine->program);
        return value;
    }
}

static void define_cfa(struct machine *machine, uint8_t opcode)
{
    struct cfi_value *cfa = &machine->plain_cfa;
    bool sets_register = opcode != DW_CFA_def_cfa_offset && opcode != DW_CFA_def_cfa_offset_sf;
    if (machine->row.cfa.place == CFI_IS_REGISTER)
        *cfa = machine->row.cfa;
    if (sets_register)
        cfa->source_register = read_register(machine);
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        cfa->offset = (int64_t)cursor_uleb128(&machine->program);
    else if (opcode != DW_CFA_def_cfa_register)
        cfa->offset = read_factored(machine, true);
    cfa->place = CFI_IS_REGISTER;
    if (sets_register || machine->row.cfa.place == CFI_IS_REGISTER)
        machine->row.cfa = *cfa;
}

static void remember_row(struct machine *machine)
{
    machine->overflowed = machine->remembered_count == MAX_REMEMBERED_ROWS;
    if (machine->overflowed)
        cursor_fail(&machine->program);
    else
        machine->remembered[machine->remembered_count++] = machine->row;
}

static void restore_row(struct machine *machine)
{
    uint64_t begin = machine->row.begin;
    if (machine->remembered_count)
        machine->row = machine->remembered[--machine->remembered_count];
    else
        cursor_fail(&machine->program);
    machine->row.begin = begin;
}

/* Runs one instruction, and returns the address from which the next one applies. */
static uint64_t execute(struct machine *machine)
{
    const struct cfi_function *function = machine->function;
    struct cursor *program = &machine->program;
    uint8_t byte = cursor_byte(program);
    uint8_t opcode = byte & 0xc0 ? byte & 0xc0 : byte;
    uint8_t operand = byte & 0x3f;
    uint64_t advance = 0;
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* every return address is stripped, signed or not */
        break;
    case DW_CFA_advance_loc:
        advance = operand;
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        advance = cursor_unsigned(program, (size_t)1 << (opcode - DW_CFA_advance_loc1));
        break;
    case DW_CFA_set_loc:
        return cfi_read_pointer(program, function->common.address_encoding,
                                function->program_address + (uintptr_t)program->at -
                                    (uintptr_t)function->program.at);
    case DW_CFA_offset:
        *column(machine, operand) = read_offset(machine, CFI_AT_CFA, false);
        break;
    case DW_CFA_restore:
        *column(machine, operand) = initial_value(machine, operand);
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        define_cfa(machine, opcode);
        break;
    case DW_CFA_def_cfa_expression:
        machine->row.cfa = read_expression(machine, CFI_IS_EXPRESSION);
        break;
    case DW_CFA_remember_state:
        remember_row(machine);
        break;
    case DW_CFA_restore_state:
        restore_row(machine);
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb128(program);
        break;
    default:
        operand = read_register(machine);
        *column(machine, operand) = read_register_rule(machine, opcode, operand);
    }
    return machine->row.begin + advance * function->common.code_factor;
}

static enum unwind_failure failure_of(const struct machine *machine)
{
    return machine->overflowed ? FAILURE_INTERNAL_ERROR : FAILURE_NULL_UNWIND_TABLE;
}

enum unwind_failure cfi_run(const struct cfi_function *function, cfi_row_fn *visit, void *context)
{
    struct machine machine; /* the remembered rows, nearly all of it, need no clearing */
    memset(&machine, 0, offsetof(struct machine, remembered));
    machine.function = function;
    machine.program = function->common.program;
    machine.row.cfa.place = CFI_UNDEFINED;
    while (cursor_left(&machine.program))
        execute(&machine);
    if (machine.program.failed)
        return failure_of(&machine);

    machine.initial = machine.row;
    machine.program = function->program;
    struct cfi_row *row = &machine.row;
    for (row->begin = function->begin; row->begin < function->end; row->begin = row->end) {
        uint64_t next = row->begin;
        while (next == row->begin && cursor_left(&machine.program))
            next = execute(&machine);
        if (machine.program.failed || next < row->begin)
            return failure_of(&machine);
        row->end = next == row->begin || next > function->end ? function->end : next;
        if (!visit(context, row))
            break;
    }
    return FAILURE_NONE;
}

/* `found->begin` holds the address sought until the row is found. */
static bool keep_row(void *context, const struct cfi_row *row)
{
    struct cfi_row *found = context;
    if (found->begin >= row->end)
        return true;
    *found = *row;
    return false;
}

enum unwind_failure cfi_row_at(const struct cfi_function *function, uint64_t address,
                               struct cfi_row *row)
{
    if (address < function->begin || address >= function->end)
        return FAILURE_TABLE_NOT_FOUND;
    row->begin = address;
    return cfi_run(function, keep_row, row);
}
