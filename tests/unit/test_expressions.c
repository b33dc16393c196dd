#include <dwarf.h>

#include "aggregate/binary/cfi_evaluate.h"
#include "tests/unit/unit_test.h"

static bool read_doubled(void *memory G_GNUC_UNUSED, uint64_t address, void *out, uint32_t size)
{
    uint64_t value = address * 2;
    memcpy(out, &value, size);
    return address != 0;
}

static bool evaluate(const uint8_t *code, size_t size, uint64_t *result)
{
    struct frame_registers registers = {0};
    frame_register_set(&registers, ARCH_SP, 0x1000);
    return cfi_evaluate(cursor_over(code, size),
                        &(struct cfi_frame){&registers, read_doubled, NULL}, NULL, result);
}

static void expect_result(int64_t expected, const uint8_t *code, size_t size)
{
    uint64_t result = 0;
    assert_true(evaluate(code, size, &result));
    assert_int_equal(result, expected);
}

#define CODE(...)                                                                                  \
    (const uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[])                                              \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

UNIT_TEST(operations_give_what_the_standard_says)
{
    expect_result(0x0ff8, CODE(DW_OP_breg0 + ARCH_SP, 0x78));
    expect_result(0x2008, CODE(DW_OP_bregx, ARCH_SP, 0, DW_OP_deref, DW_OP_plus_uconst, 8));
    expect_result(0x02, CODE(DW_OP_const1u, 0x81, DW_OP_deref_size, 1));
    expect_result(-2, CODE(DW_OP_const2s, 0xfe, 0xff));
    expect_result(0xfffe, CODE(DW_OP_const2u, 0xfe, 0xff));
    expect_result(-3, CODE(DW_OP_consts, 0x79, DW_OP_lit2, DW_OP_div));
    expect_result(-4, CODE(DW_OP_consts, 0x79, DW_OP_lit1, DW_OP_shra));
    expect_result(7, CODE(DW_OP_consts, 0x79, DW_OP_abs));
    expect_result(1, CODE(DW_OP_consts, 0x7f, DW_OP_lit0, DW_OP_lt));
    expect_result(1, CODE(DW_OP_lit1, DW_OP_lit2, DW_OP_swap, DW_OP_minus));
    expect_result(2, CODE(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot));
    expect_result(3, CODE(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_pick, 2));
    expect_result(5, CODE(DW_OP_lit5, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_lit9));
    expect_result(9, CODE(DW_OP_lit5, DW_OP_lit0, DW_OP_bra, 1, 0, DW_OP_lit9));
}

UNIT_TEST(bad_expressions_fail)
{
    uint64_t result = 0;
    assert_false(evaluate(CODE(DW_OP_plus), &result));
    assert_false(evaluate(CODE(DW_OP_breg3, 0), &result));
    assert_false(evaluate(CODE(DW_OP_lit0, DW_OP_deref), &result));
    assert_false(evaluate(CODE(DW_OP_lit1, DW_OP_lit0, DW_OP_mod), &result));
    assert_false(evaluate(CODE(DW_OP_lit1, DW_OP_skip, 0xfd, 0xff), &result));
    assert_false(evaluate(CODE(DW_OP_lit1, DW_OP_skip, 0xfc, 0xff), &result));
    assert_false(evaluate(CODE(DW_OP_lit1, DW_OP_skip, 0x00, 0x80), &result));
    assert_false(evaluate(CODE(DW_OP_const8u, 1), &result));
}

RUN_UNIT_TESTS(cmocka_unit_test(operations_give_what_the_standard_says),
               cmocka_unit_test(bad_expressions_fail))
