/* Every row of every function in three large libraries, through each way that we have of taking a
 * step, must give the caller that libdw's rules give. Registers and memory are made-up numbers. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>

#include "aggregate/binary/cfi_evaluate.h"
#include "aggregate/binary/code_path.h"
#include "aggregate/binary/machine_code.h"
#include "aggregate/unwind/rule_cache.h"
#include "bpf/unwind_step.h"
#include "tests/unit/unit_test.h"

#define TABLE_LINES 256 /* few, so that lines are evicted */

static uint64_t word_at(uint64_t address)
{
    return hash_mix(hash_mix(1, address), 2) >> 8 | UINT64_C(1) << 60;
}

static bool read_words(void *memory G_GNUC_UNUSED, uint64_t address, void *out, uint32_t size)
{
    for (uint32_t i = 0; i < size; i += 8) {
        uint64_t word = word_at(address + i);
        memcpy((char *)out + i, &word, MIN(size - i, sizeof word));
    }
    return true;
}

UNWIND_INLINE bool unwind_read(void *memory, uint64_t address, void *out, uint32_t size)
{
    return read_words(memory, address, out, size);
}

static struct frame_registers registers_at(uint64_t pc)
{
    struct frame_registers registers = {0};
    for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++)
        frame_register_set(&registers, number, (UINT64_C(2) + number) << 32);
    frame_register_set(&registers, ARCH_SP, UINT64_C(1) << 32);
    frame_register_set(&registers, ARCH_PC, pc);
    return registers;
}

static uint64_t apply_operator(uint8_t atom, uint64_t a, uint64_t b)
{
    switch (atom) {
        /* clang-format off */
    case DW_OP_plus: return a + b;
    case DW_OP_minus: return a - b;
    case DW_OP_mul: return a * b;
    case DW_OP_and: return a & b;
    case DW_OP_shl: return a << b;
    case DW_OP_ge: return a >= b;
    default: fail_msg("the oracle lacks operator %#x", atom); return 0;
        /* clang-format on */
    }
}

/* libdw decodes expressions but does not run them. `is_location` is libdw's convention for
 * registers: the result is an address, unless the last operation says otherwise. */
static uint64_t run_operations(const Dwarf_Op *ops, size_t count, const uint64_t *registers,
                               uint64_t cfa, bool is_location)
{
    uint64_t stack[32] = {0};
    uint64_t *top = stack + 1;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        switch (op->atom) {
            /* clang-format off */
        case DW_OP_regx: return registers[op->number];
        case DW_OP_stack_value: return *top;
        case DW_OP_call_frame_cfa: *++top = cfa; break;
        case DW_OP_bregx: *++top = registers[op->number] + op->number2; break;
        case DW_OP_breg0 ... DW_OP_breg0 + ARCH_PC - ARCH_HAS_LINK_REGISTER:
            *++top = registers[op->atom - DW_OP_breg0] + op->number; break;
        case DW_OP_lit0 ... DW_OP_lit31: *++top = op->atom - DW_OP_lit0; break;
        case DW_OP_const1u ... DW_OP_consts: *++top = op->number; break;
        case DW_OP_plus_uconst: *top += op->number; break;
        case DW_OP_deref: *top = word_at(*top); break;
        case DW_OP_drop: top--; break;
        default: top[-1] = apply_operator(op->atom, top[-1], *top); top--;
            /* clang-format on */
        }
    }
    return is_location ? word_at(*top) : *top;
}

struct expected {
    bool is_root, is_signal;
    int return_column;
    struct frame_registers caller;
};

static struct expected ask_libdw(Dwarf_Frame *frame, const struct frame_registers *registers)
{
    struct expected expected = {0};
    Dwarf_Op *ops = NULL;
    size_t count = 0;
    expected.return_column = dwarf_frame_info(frame, NULL, NULL, &expected.is_signal);
    assert_in_range(expected.return_column, 0, ARCH_RETURN);
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    uint64_t cfa = run_operations(ops, count, registers->values, 0, false);
    for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++) {
        Dwarf_Op room[3];
        assert_int_equal(dwarf_frame_register(frame, (int)number, room, &ops, &count), 0);
        if (count)
            frame_register_set(&expected.caller, number,
                               run_operations(ops, count, registers->values, cfa, true));
        else if (number == ARCH_RETURN && ops)
            expected.is_root = true;
        else if ((number == ARCH_FP || number == ARCH_RETURN) && !ops)
            frame_register_set(&expected.caller, number, registers->values[number]);
    }
    if (!(expected.caller.known >> ARCH_SP & 1))
        frame_register_set(&expected.caller, ARCH_SP, cfa);
    return expected;
}

struct library {
    const char *path;
    struct binary *binary;
    struct rule_cache *cache;
    size_t functions, rows, left_to_host;
    struct derivations {
        size_t tried, derived, wrong;
    } interrupted, in_call;
};

static void check_full_row(struct library *library, uint64_t offset,
                           const struct frame_registers *registers, const struct expected *expected)
{
    struct cfi_function function;
    struct cfi_row row;
    struct frame_registers caller;
    struct cfi_frame frame = {registers, read_words, NULL};
    assert_int_equal(binary_row_at(library->binary, offset, &function, &row), FAILURE_NONE);
    assert_true(cfi_apply_row(&row, &frame, &caller));
    assert_int_equal(caller.known & expected->caller.known, expected->caller.known);
    assert_int_equal(!(caller.known >> ARCH_RETURN & 1), expected->is_root);
    for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++)
        if (expected->caller.known >> number & 1 &&
            caller.values[number] != expected->caller.values[number])
            fail_msg("%s+%#" PRIx64 ": register %u differs", library->path, offset, number);
}

static enum unwind_result take_step(const struct unwind_rule *rule,
                                    const struct frame_registers *registers,
                                    const struct expected *expected, bool *agrees)
{
    struct unwind_cursor cursor = {.initial_sp = UINT64_MAX};
    memcpy(cursor.registers, registers->values, sizeof cursor.registers);
    unwind_begin(&cursor);
    enum unwind_result result = unwind_step(&cursor, rule, NULL);
    const uint64_t *caller = expected->caller.values;
    if (expected->is_root)
        *agrees = result == UNWIND_ROOT;
    else if (result == UNWIND_FAILED) /* libdw leaves it to its users to refuse a step backwards */
        *agrees = cursor.failure == FAILURE_NO_PROGRESS && caller[ARCH_SP] < cursor.sp;
    else
        *agrees = result == UNWIND_CALLER && cursor.sp == caller[ARCH_SP] &&
                  cursor.pc == caller[expected->return_column] - !expected->is_signal &&
                  (unwind_load_fp(&cursor, NULL) != UNWIND_CALLER || cursor.fp == caller[ARCH_FP]);
    return result;
}

static void check_address(struct library *library, Dwarf_Frame *frame, uint64_t address)
{
    uint64_t offset = 0;
    assert_true(elf_file_offset_of(library->binary->elf, address, &offset));
    struct frame_registers registers = registers_at(address);
    struct expected expected = ask_libdw(frame, &registers);
    check_full_row(library, offset, &registers, &expected);

    bool agrees = false;
    struct unwind_rule rule = rule_cache_get(library->cache, library->binary, offset);
    if (take_step(&rule, &registers, &expected, &agrees) == UNWIND_NEEDS_HOST)
        library->left_to_host++;
    else if (!agrees)
        fail_msg("%s+%#" PRIx64 ": the cached rule differs", library->path, offset);
}

/* Only in a call: around a prologue or an epilogue, a register and its slot are both right. */
static bool slots_agree(const struct unwind_rule *derived, const struct unwind_rule *stated)
{
    return derived->ra_offset == stated->ra_offset &&
           (derived->fp_place == FP_ELSEWHERE ||
            (derived->fp_place == stated->fp_place && derived->fp_offset == stated->fp_offset));
}

/* The stated rules also say what reading the instructions should find. */
static void check_derived_rule(struct library *library, uint64_t address, bool is_in_call)
{
    struct derivations *counts = is_in_call ? &library->in_call : &library->interrupted;
    uint64_t offset = 0;
    elf_file_offset_of(library->binary->elf, address, &offset);
    struct unwind_rule stated =
        rule_cache_get(library->cache, library->binary, offset - is_in_call);
    struct unwind_rule derived;
    if (stated.kind != RULE_TABLE || stated.cfa_indirect || stated.cfa_register != ARCH_SP)
        return;
    counts->tried++;
    if (!machine_code_derive_rule(library->binary->elf, offset, is_in_call, &derived) ||
        derived.cfa_register != ARCH_SP)
        return;
    counts->derived++;
    counts->wrong +=
        derived.cfa_offset != stated.cfa_offset || (is_in_call && !slots_agree(&derived, &stated));
}

/* It reads the function from its start to its end, which tests the instructions' lengths too. */
static void check_calls(struct library *library, uint64_t begin, uint64_t end)
{
    uint8_t bytes[PATH_INSTRUCTION_BYTES];
    uint64_t offset = 0;
    elf_file_offset_of(library->binary->elf, begin, &offset);
    for (uint64_t at = 0; at < end - begin;) {
        struct code_path path = {.offset = at};
        assert_true(elf_file_read(library->binary->elf, offset + at, bytes, sizeof bytes));
        enum path_effect effect = machine_execute(&path, cursor_over(bytes, sizeof bytes));
        if (path.offset <= at || path.offset - at >= sizeof bytes || effect == PATH_ENDS)
            return; /* at the first jump or trap */
        at = path.offset;
        if (effect == PATH_CALLS)
            check_derived_rule(library, begin + at, true);
    }
}

static void expect_derivations(const char *kind, struct derivations counts)
{
    print_message("  %s: %zu of %zu rules derived from instructions, %zu unlike the stated one\n",
                  kind, counts.derived, counts.tried, counts.wrong);
    assert_true(counts.derived * 100 > counts.tried * 90);
    assert_true(counts.wrong * 200 < counts.derived);
}

static void check_function(struct library *library, Dwarf_CFI *cfi, uint64_t begin, uint64_t end)
{
    library->functions++;
    struct cfi_function function;
    struct cfi_row first;
    uint64_t offset = 0;
    elf_file_offset_of(library->binary->elf, begin, &offset);
    /* A cold part, which starts within a frame, is mostly calls that never return. */
    bool is_whole = !binary_row_at(library->binary, offset, &function, &first) &&
                    first.cfa.offset == ARCH_CALL_BYTES;
    if (is_whole)
        check_calls(library, begin, end);
    for (Dwarf_Addr address = begin, row_end = 0; address < end; address = row_end) {
        Dwarf_Frame *frame = NULL;
        if (dwarf_cfi_addrframe(cfi, address, &frame))
            fail_msg("%s: libdw at %#" PRIx64 ": %s", library->path, address, dwarf_errmsg(-1));
        dwarf_frame_info(frame, NULL, &row_end, NULL);
        check_address(library, frame, address);
        check_address(library, frame, row_end - 1);
        if (is_whole)
            check_derived_rule(library, address, false);
        library->rows++;
        free(frame);
    }
}

static void check_library(const char *path, size_t least_functions)
{
    g_autofree struct rule_line *lines = g_new0(struct rule_line, TABLE_LINES);
    g_autofree struct unwind_rule *rules = g_new0(struct unwind_rule, RULE_DICTIONARY_SIZE);
    struct library library = {path, binary_open(open(path, O_RDONLY)),
                              rule_cache_new(lines, TABLE_LINES, rules)};
    const struct elf_file *file = library.binary->elf;
    const GElf_Shdr *section = elf_file_section(file, ".eh_frame");
    assert_non_null(section);
    Elf *elf = elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    Elf_Data *data =
        elf_getdata_rawchunk(elf, (int64_t)section->sh_offset, section->sh_size, ELF_T_BYTE);

    Dwarf_CFI_Entry entry;
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    for (Dwarf_Off at = 0; !dwarf_next_cfi(ident, data, true, at, &at, &entry);) {
        if (dwarf_cfi_cie_p(&entry))
            continue;
        int32_t range[2]; /* Debian's toolchain writes these as pcrel | sdata4 */
        memcpy(range, entry.fde.start, sizeof range);
        uint64_t begin =
            section->sh_addr + (uint64_t)(entry.fde.start - (uint8_t *)data->d_buf + range[0]);
        check_function(&library, cfi, begin, begin + (uint64_t)range[1]);
    }
    print_message("%s: %zu functions, %zu rows; %zu of twice that many steps need the host\n", path,
                  library.functions, library.rows, library.left_to_host);
    assert_true(library.functions >= least_functions);
    assert_true(library.left_to_host * 100 < library.rows);
    expect_derivations("interrupted", library.interrupted);
    expect_derivations("in a call", library.in_call);

    dwarf_cfi_end(cfi);
    elf_end(elf);
    rule_cache_free(library.cache);
    binary_unref(library.binary);
}

UNIT_TEST(libc_agrees)
{
    check_library(LIBRARIES "libc.so.6", 3000);
}

UNIT_TEST(libstdcxx_agrees)
{
    check_library(LIBRARIES "libstdc++.so.6", 4000);
}

UNIT_TEST(libcrypto_agrees)
{
    check_library(LIBRARIES "libcrypto.so.3", 9000);
}

RUN_UNIT_TESTS(cmocka_unit_test(libc_agrees), cmocka_unit_test(libstdcxx_agrees),
               cmocka_unit_test(libcrypto_agrees))
