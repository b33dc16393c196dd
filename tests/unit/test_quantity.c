#include "bpf/clock.h"
#include "exporter/quantity.h"
#include "tests/unit/unit_test.h"

UNIT_TEST(durations_are_read_as_people_type_them)
{
    static const struct {
        const char *text;
        int64_t ms; /* 0: refused */
    } cases[] = {
        {"90", 90000},       {"90s", 90000},    {"1m30s", 90000},
        {"1.5m", 90000},     {"1m 30s", 90000}, {"250ms", 250},
        {"1H", 3600000},     {".5", 500},       {"2 min", 120000},
        {"1d", 86400000},    {"", 0},           {"0", 0},
        {"-5", 0},           {"1m30", 0},       {"5x", 0},
        {"1e3", 0},          {"1.2.3s", 0},     {"s", 0},
        {"nan", 0},          {"1,5s", 0},       {"1 2", 0},
        {"99999999999h", 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t duration = 0;
        g_autoptr(GError) error = NULL;
        assert_int_equal(parse_duration(cases[i].text, &duration, &error), cases[i].ms != 0);
        assert_int_equal(duration, cases[i].ms * MILLISECOND_NS);
        assert_true(!error || strstr(error->message, cases[i].text));
    }
}

UNIT_TEST(sizes_are_read_as_people_type_them)
{
    static const char *const good[] = {"64MiB",  "64M",    "64m",     "64Mi",    "64MB",
                                       "64 MiB", "65536k", "0.0625G", "67108864"};
    static const char *const bad[] = {"", "0", "-1M", "M", "64X", "1G1M", "64MiBs"};
    size_t bytes = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
        assert_true(parse_size(good[i], &bytes, NULL));
        assert_int_equal(bytes, 64 << 20);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(parse_size(bad[i], &bytes, NULL));
}

RUN_UNIT_TESTS(cmocka_unit_test(durations_are_read_as_people_type_them),
               cmocka_unit_test(sizes_are_read_as_people_type_them))
