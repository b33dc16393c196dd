/* cmocka, after the headers that it needs, and the seed of the property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#ifdef __aarch64__
#define LIBRARIES "/usr/lib/aarch64-linux-gnu/"
#else
#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"
#endif

#define UNIT_TEST(name) static void name(void **state G_GNUC_UNUSED)

#define RUN_UNIT_TESTS(...)                                                                        \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

/* The same numbers on every run, unless TEST_SEED asks for others. */
static inline GRand *seeded_random(void)
{
    const char *seed = g_getenv("TEST_SEED");
    return g_rand_new_with_seed(seed ? (guint32)g_ascii_strtoull(seed, NULL, 10) : 1);
}

static inline uint32_t random_below(GRand *random, size_t limit)
{
    return (uint32_t)g_rand_int_range(random, 0, (gint32)limit);
}
