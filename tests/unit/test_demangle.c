#include "aggregate/binary/demangle.h"
#include "tests/unit/unit_test.h"

static void expect_name(const char *symbol, const char *expected)
{
    g_autofree char *name = demangle(symbol);
    assert_string_equal(name ? name : "(not mangled)", expected);
}

UNIT_TEST(each_scheme_is_recognised)
{
    expect_name("_ZN5shape4Ring4areaEi", "shape::Ring::area");
    expect_name("_ZN5shape3sumIdEET_S1_", "shape::sum<double>");
    expect_name("_ZN5shape4Ring4areaEi.cold", "shape::Ring::area");
    expect_name("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
    expect_name("_RNvNtCs1234_5shape4ring4area", "shape::ring::area");
    expect_name("main", "(not mangled)");
    expect_name("_Zebra", "(not mangled)");
}

/* Each template argument is a pair of the one before, so the name doubles 35 times. */
UNIT_TEST(a_name_that_explodes_is_cut)
{
    g_autoptr(GString) symbol = g_string_new("_Z1fI1PIiiE");
    for (int i = 1; i < 36; i++) {
        char previous = (char)(i < 10 ? '0' + i : 'A' + i - 10);
        g_string_append_printf(symbol, "S0_IS%c_S%c_E", previous, previous);
    }
    g_string_append(symbol, "Evv");
    g_autofree char *name = demangle(symbol->str);
    assert_non_null(name);
    assert_int_equal(strlen(name), MAX_DEMANGLED_BYTES);
    assert_true(g_str_has_prefix(name, "f<P<int, int>, P<P<int, int>"));
    assert_true(g_str_has_suffix(name, "..."));
}

RUN_UNIT_TESTS(cmocka_unit_test(each_scheme_is_recognised),
               cmocka_unit_test(a_name_that_explodes_is_cut))
