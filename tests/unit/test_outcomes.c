#include "aggregate/outcomes.h"
#include "bpf/clock.h"
#include "tests/unit/unit_test.h"

static void add(struct outcomes *outcomes, uint32_t number, int64_t second)
{
    g_autofree char *path = g_strdup_printf("/bin/program%u", number);
    struct sample_record record = {.pid = number, .process_key = number};
    struct label_value labels[LABEL_COUNT] = {[LABEL_EXE].text = path};
    outcomes_add(outcomes, &(struct sample_outcome){&record, 1, labels}, second * SECOND_NS);
}

static uint64_t samples_of(struct outcomes *outcomes, const char *name)
{
    g_autoptr(GArray) executables = outcomes_executables(outcomes);
    assert_true(executables->len <= MAX_LISTED_EXECUTABLES + 1);
    for (unsigned i = 0; i < executables->len; i++) {
        const struct executable_outcomes *one =
            &g_array_index(executables, struct executable_outcomes, i);
        if (g_str_equal(one->name, name))
            return one->tally.samples[WALK_COMPLETE];
    }
    return 0;
}

UNIT_TEST(both_sets_are_bounded_and_idle_entries_make_room)
{
    struct outcomes *outcomes = outcomes_new();
    for (uint32_t number = 1; number <= 3000; number++) {
        add(outcomes, number, 0);
        add(outcomes, 0, 500);
    }
    assert_int_equal(samples_of(outcomes, "program0"), 3000);
    assert_int_equal(samples_of(outcomes, OTHER_EXECUTABLES), 3001 - MAX_LISTED_EXECUTABLES);
    g_autoptr(GArray) before = outcomes_processes(outcomes);
    assert_int_equal(before->len, MAX_LISTED_PROCESSES);
    assert_int_equal(g_array_index(before, struct process_outcomes, 0).tally.samples[0], 3000);

    outcomes_expire(outcomes, 601 * SECOND_NS);
    add(outcomes, 3000, 601);
    assert_int_equal(samples_of(outcomes, "program1"), 0);
    assert_int_equal(samples_of(outcomes, "program3000"), 1);
    g_autoptr(GArray) after = outcomes_processes(outcomes);
    assert_int_equal(after->len, 2);
    outcomes_free(outcomes);
}

RUN_UNIT_TESTS(cmocka_unit_test(both_sets_are_bounded_and_idle_entries_make_room))
