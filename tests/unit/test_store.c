#include "aggregate/store/selection.h"
#include "bpf/contract.h"
#include "tests/unit/unit_test.h"

#define START_NS (1000 * SECOND_NS)
#define HOUR_NS (3600 * SECOND_NS)

static const struct label_filter everything;

static void name_frame(void *context G_GNUC_UNUSED, size_t index G_GNUC_UNUSED,
                       struct frame_key *key, struct frame_name *name)
{
    name->module.path = "/bin/test";
    name->address = key->position;
    for (unsigned inlined = 0; inlined <= key->position % 3; inlined++)
        source_lines_add(&name->lines, (struct source_line){.name = g_strdup_printf(
                                                                "f%u", (unsigned)key->position / 2),
                                                            .line = inlined});
}

/* Stack N has N + 1 frames; at depth D from the root is frame D, or D + N at the leaf. */
static void add(struct store *store, int64_t second, uint32_t stack, const char *comm,
                uint32_t count)
{
    struct frame_key frames[MAX_STACK_DEPTH];
    for (uint32_t i = 0; i <= stack; i++)
        frames[i] = (struct frame_key){1, i ? stack - i : 2 * stack};
    int64_t from = START_NS + second * SECOND_NS;
    store_add(store, &(struct store_sample){
                         .window = {from, from + SECOND_NS},
                         .count = count,
                         .labels = {[LABEL_COMM].text = comm, [LABEL_PID] = label_number(stack)},
                         .frames = frames,
                         .depth = stack + 1,
                         .name_frame = name_frame,
                     });
}

static uint64_t total(struct store *store, struct time_range *range,
                      const struct label_filter *filter)
{
    struct selection *selection = selection_new(
        store, *range, &(struct selection_options){*filter, LABEL_COUNT, false, SIZE_MAX});
    uint64_t sum = 0;
    for (unsigned i = 0; i < selection->stacks->len; i++) {
        const struct selected_stack *selected =
            &g_array_index(selection->stacks, struct selected_stack, i);
        uint32_t frames[MAX_STACK_DEPTH];
        uint32_t stack = selection_labels(selection, selected->labels)->set.values[LABEL_PID] - 1;
        assert_int_equal(catalog_stack_frames(&store->catalog, selected->stack, frames), stack + 1);
        for (uint32_t depth = 0; depth <= stack; depth++)
            assert_int_equal(catalog_frame(&store->catalog, frames[depth])->address,
                             depth ? stack - depth : 2 * stack);
        sum += selected->count;
    }
    *range = selection->covered;
    selection_free(selection);
    return sum;
}

static uint64_t total_between(struct store *store, int64_t from_second, int64_t until_second)
{
    struct time_range range = {START_NS + from_second * SECOND_NS,
                               START_NS + until_second * SECOND_NS};
    return total(store, &range, &everything);
}

UNIT_TEST(adjacent_ranges_tile_the_history_as_it_coarsens)
{
    g_autoptr(GRand) random = seeded_random();
    struct store *store = store_new(START_NS, HOUR_NS);
    uint64_t added = 0;
    for (int64_t second = 0; second < 2000; second++) {
        for (unsigned i = random_below(random, 6); i > 0; i--, added += 3)
            add(store, second, random_below(random, 30), "a", 3);
        store_maintain(store, START_NS + (second + 1) * SECOND_NS, STORE_UNLIMITED);
    }
    assert_in_range(store->ring.windows->len, 750, 900 + 125);

    uint64_t sum = 0;
    int64_t covered_until = START_NS;
    for (int64_t from = START_NS; from < START_NS + 2000 * SECOND_NS;) {
        struct time_range range = {from, from + MILLISECOND_NS * (1 + random_below(random, 30000))};
        from = range.until_ns;
        sum += total(store, &range, &everything);
        assert_int_equal(range.from_ns, covered_until);
        covered_until = range.until_ns;
    }
    assert_int_equal(sum, added);
    store_free(store);
}

UNIT_TEST(counts_too_large_for_one_entry_are_kept)
{
    struct store *store = store_new(START_NS, HOUR_NS);
    for (int64_t second = 0; second < 20; second++)
        add(store, second, 1, "a", second ? 3000 : 100000);
    store_maintain(store, START_NS + 1000 * SECOND_NS, STORE_UNLIMITED);
    assert_int_equal(total_between(store, 0, 20), 100000 + 19 * 3000);
    store_free(store);
}

UNIT_TEST(everything_goes_with_the_last_window)
{
    struct store *store = store_new(START_NS, 10 * SECOND_NS);
    for (uint32_t second = 0; second < 100; second++) {
        add(store, second, second * 10 + 8, "a", 1);
        store_maintain(store, START_NS + (second + 1) * SECOND_NS, STORE_UNLIMITED);
    }
    assert_int_equal(total_between(store, 0, 100), 10);
    assert_int_equal(store_maintain(store, START_NS + HOUR_NS, STORE_UNLIMITED).oldest_ns,
                     START_NS + HOUR_NS - 10 * SECOND_NS);
    const struct catalog *catalog = &store->catalog;
    assert_int_equal(catalog->strings.count + catalog->modules.count + catalog->functions.count +
                         catalog->lines.count + catalog->frames.count + catalog->stacks.count +
                         catalog->label_sets.count,
                     0);
    assert_int_equal(catalog->string_bytes + window_ring_bytes(&store->ring), 0);
    store_free(store);
}

UNIT_TEST(a_waiting_request_keeps_its_edge_and_its_history)
{
    struct store *store = store_new(START_NS, 5 * SECOND_NS);
    for (int64_t edge = 3; edge <= 4; edge++)
        store_hold(store, START_NS + edge * SECOND_NS);
    for (int64_t second = 0; second < 1200; second++) {
        add(store, second, 1, "a", 1);
        store_maintain(store, START_NS + (second + 1) * SECOND_NS, STORE_UNLIMITED);
    }
    assert_int_equal(total_between(store, 3, 1200), 1197);
    assert_int_equal(total_between(store, 4, 1200), 1196);
    store_free(store);
}

UNIT_TEST(a_late_sample_goes_to_the_next_reader)
{
    struct store *store = store_new(START_NS, HOUR_NS);
    add(store, 0, 1, "a", 1);
    assert_int_equal(total_between(store, 0, 2), 1);
    add(store, 1, 1, "a", 10);
    add(store, 2, 1, "a", 100);
    assert_int_equal(total_between(store, 0, 2), 1);
    assert_int_equal(total_between(store, 2, 3), 110);
    store_free(store);
}

UNIT_TEST(the_oldest_windows_are_shed_for_memory)
{
    struct store *store = store_new(START_NS, HOUR_NS);
    for (uint32_t second = 0; second < 500; second++)
        add(store, second, 500 - second, "a", 1);
    int64_t now = START_NS + 500 * SECOND_NS;
    struct store_limits limits = {catalog_bytes(&store->catalog, false) / 2, SIZE_MAX};
    store_maintain(store, now, limits);
    assert_in_range(catalog_bytes(&store->catalog, false), limits.catalog / 10 * 9, limits.catalog);
    limits.windows = window_ring_bytes(&store->ring) / 2;
    struct store_status status = store_maintain(store, now, limits);
    assert_in_range(status.bytes.windows, limits.windows / 10 * 9, limits.windows);
    assert_int_equal(status.oldest_ns, START_NS + (int64_t)status.windows_shed * SECOND_NS);
    assert_int_equal(total_between(store, 0, 500), 500 - status.windows_shed);
    for (uint32_t second = 500; second < 1000; second++) {
        add(store, second, 1000 - second, "a", 1);
        assert_true(catalog_bytes(&store->catalog, false) <= limits.catalog);
        assert_true(window_ring_bytes(&store->ring) <= limits.windows);
    }
    store_free(store);
}

static uint64_t total_with(struct store *store, enum label label, const char *first,
                           const char *second)
{
    const char *values[] = {first, second, NULL};
    struct label_filter filter = {0};
    filter.accepted[label] = (GStrv)values;
    return total(store, &(struct time_range){START_NS, START_NS + SECOND_NS}, &filter);
}

UNIT_TEST(filters_match_whole_values)
{
    struct store *store = store_new(START_NS, HOUR_NS);
    add(store, 0, 0, "nginx", 1);
    add(store, 0, 1, "nginx2", 10);
    add(store, 0, 2, NULL, 100);
    add(store, 0, 3, "cut \xe4\xb8", 1000);
    assert_int_equal(total_with(store, LABEL_COMM, "nginx", NULL), 1);
    assert_int_equal(total_with(store, LABEL_COMM, "nginx2", ""), 110);
    assert_int_equal(total_with(store, LABEL_COMM, "unheard of", NULL), 0);
    assert_int_equal(total_with(store, LABEL_COMM, "cut \xe4\xb8", NULL), 1000);
    assert_int_equal(total_with(store, LABEL_PID, "0", "2"), 101);
    store_free(store);
}

UNIT_TEST(long_text_is_cut_between_characters)
{
    struct store *store = store_new(START_NS, HOUR_NS);
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; i < 1000; i++)
        g_string_append(text, "\xe4\xb8\xad");
    add(store, 0, 0, text->str, 1);
    const char *stored =
        catalog_string(&store->catalog, catalog_find_string(&store->catalog, text->str));
    assert_int_equal(strlen(stored), MAX_STRING_LENGTH / 3 * 3);
    store_free(store);
}

RUN_UNIT_TESTS(cmocka_unit_test(adjacent_ranges_tile_the_history_as_it_coarsens),
               cmocka_unit_test(counts_too_large_for_one_entry_are_kept),
               cmocka_unit_test(everything_goes_with_the_last_window),
               cmocka_unit_test(a_waiting_request_keeps_its_edge_and_its_history),
               cmocka_unit_test(a_late_sample_goes_to_the_next_reader),
               cmocka_unit_test(the_oldest_windows_are_shed_for_memory),
               cmocka_unit_test(filters_match_whole_values),
               cmocka_unit_test(long_text_is_cut_between_characters))
