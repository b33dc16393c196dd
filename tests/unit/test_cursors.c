/* Cursors and discovery over simulated hours, in which windows are merged under them. */
#include "aggregate/store/census.h"
#include "exporter/profile/discovery.h"
#include "tests/unit/unit_test.h"

#define START_NS (1000 * SECOND_NS)
#define SCRAPE_NS (15 * SECOND_NS)

struct world {
    GRand *random;
    struct store *store;
    struct cursors *cursors;
    struct discoveries *discoveries;
    int64_t now;
    uint64_t added, received;
};

static struct world world_new(void)
{
    struct world world = {seeded_random(), store_new(START_NS, 3600 * SECOND_NS), .now = START_NS};
    world.cursors = cursors_new(world.store);
    world.discoveries = discoveries_new(world.store, world.cursors);
    return world;
}

static void world_free(struct world *world)
{
    discoveries_free(world->discoveries);
    cursors_free(world->cursors);
    assert_int_equal(world->store->ring.kept_edges->len, 0);
    store_free(world->store);
    g_rand_free(world->random);
}

static void name_frame(void *context G_GNUC_UNUSED, size_t index G_GNUC_UNUSED,
                       struct frame_key *key G_GNUC_UNUSED, struct frame_name *name)
{
    source_lines_add(&name->lines, (struct source_line){.name = g_strdup("f")});
}

/* A second in which `count` samples fall to the services from `first` on, below `first + spread`.
 */
static void tick(struct world *world, unsigned count, unsigned first, unsigned spread)
{
    for (unsigned i = 0; i < count; i++, world->added++) {
        g_autofree char *service =
            g_strdup_printf("s%u", first + random_below(world->random, spread));
        store_add(world->store, &(struct store_sample){{world->now, world->now + SECOND_NS},
                                                       1,
                                                       {[LABEL_SERVICE].text = service},
                                                       &(struct frame_key){1, 1},
                                                       1,
                                                       name_frame});
    }
    world->now += SECOND_NS;
    store_maintain(world->store, world->now, STORE_UNLIMITED);
}

static uint64_t count_in(struct world *world, struct time_range *range, struct label_filter filter,
                         bool fixes_edges)
{
    struct census *census =
        census_new(world->store, *range,
                   &(struct census_options){filter, .fixes_edges = fixes_edges, .max_groups = 1});
    uint64_t count =
        census->groups->len ? ((struct census_group *)census->groups->pdata[0])->count : 0;
    *range = census->covered;
    census_free(census);
    return count;
}

static void settle(struct world *world, struct claim claim, struct label_filter filter,
                   bool is_delivered)
{
    struct time_range covered = claim.range;
    uint64_t count = count_in(world, &covered, filter, false);
    world->received += is_delivered ? count : 0;
    claim_settle(&claim, is_delivered);
}

UNIT_TEST(overlapping_failing_and_absent_readers_get_each_sample_once)
{
    struct world world = world_new();
    struct query query = {.cursor = "a", .seconds_ns = SCRAPE_NS};
    struct claim open[4] = {cursors_claim(world.cursors, &query, world.now)};
    for (int second = 0; second < 6000; second++) {
        tick(&world, random_below(world.random, 3), 0, 1);
        struct claim *slot = &open[random_below(world.random, G_N_ELEMENTS(open))];
        if (second % 3000 > 1000 && second % 3000 < 2500) /* an outage */
            continue;
        if (slot->cursor)
            settle(&world, *slot, query.filter, random_below(world.random, 2));
        *slot = cursors_claim(world.cursors, &query, world.now);
        assert_true(slot->range.until_ns - slot->range.from_ns <= 2 * SCRAPE_NS);
        assert_int_equal(slot->skipped_ns, 0);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(open); i++)
        settle(&world, open[i], query.filter, false);
    for (int i = 0; i < 50; i++)
        settle(&world, cursors_claim(world.cursors, &query, world.now), query.filter, true);
    assert_int_equal(world.received, world.added);
    world_free(&world);
}

UNIT_TEST(a_fixed_edge_outlives_the_merging_of_windows)
{
    struct world world = world_new();
    for (int second = 0; second < 13; second++)
        tick(&world, 1, 0, 1);
    struct time_range first = {START_NS + 4 * SECOND_NS, world.now};
    assert_int_equal(count_in(&world, &first, (struct label_filter){0}, true), 9);
    for (int second = 0; second < 1500; second++)
        tick(&world, 1, 0, 1);
    assert_int_equal(count_in(&world, &first, (struct label_filter){0}, false), 9);
    struct time_range rest = {first.until_ns, world.now};
    assert_int_equal(count_in(&world, &rest, (struct label_filter){0}, false), 1500);
    world_free(&world);
}

UNIT_TEST(the_stalest_cursor_makes_room)
{
    struct world world = world_new();
    for (unsigned i = 0; i < MAX_CURSORS + 10; i++) {
        g_autofree char *name = g_strdup_printf("%u", i % 2 ? i : 0);
        g_autofree char *pid = g_strdup_printf("%u", i % 64 ? i : 0);
        struct query query = {.cursor = name, .filter.accepted[LABEL_PID] = (char *[]){pid, NULL}};
        for (int twice = 0; twice < 2; twice++, query.cursor = pid)
            settle(&world, cursors_claim(world.cursors, &query, world.now), query.filter, true);
    }
    struct cursor_totals totals = cursors_totals(world.cursors);
    assert_int_equal(totals.count, MAX_CURSORS);
    assert_true(totals.evicted > 0 && totals.lags->len <= 100);
    struct query busy = {.cursor = "0", .filter.accepted[LABEL_PID] = (char *[]){"0", NULL}};
    assert_true(cursors_progress(world.cursors, cursor_key(&busy)).has_been_read);
    g_array_unref(totals.lags);
    world_free(&world);
}

static const struct query discovery_query = {
    .cursor = "a", .seconds_ns = SCRAPE_NS, .by = {1, {LABEL_SERVICE}}};

static void scrape_all(struct world *world, const struct discovered *found)
{
    struct query query = discovery_query;
    for (char **group = found->groups; *group; group++) {
        query.filter.accepted[LABEL_SERVICE] = (char *[]){*group, NULL};
        settle(world, cursors_claim(world->cursors, &query, world->now), query.filter,
               random_below(world->random, 10));
    }
    if (!found->has_unlisted)
        return;
    query = discovery_query;
    query.wants_unlisted = true;
    struct claim claim =
        discoveries_claim_unlisted(world->discoveries, &query, world->now, &query.filter);
    settle(world, claim, query.filter, random_below(world->random, 10));
    unlisted_filter_free(query.filter.context);
}

UNIT_TEST(discovered_targets_serve_each_sample_once_as_services_come_and_go)
{
    struct world world = world_new();
    struct discovered found = discoveries_run(world.discoveries, &discovery_query, world.now);
    unsigned crowded_runs = 0;
    for (unsigned second = 1; second <= 6600; second++) {
        unsigned spread = second / 600 % 2 ? 400 : 20;
        tick(&world, second < 4200 ? 6 : 0, second / 20, spread);
        if (second > 2000 && second < 3100) /* the scraper is down */
            continue;
        if (second % 60 == 0) {
            g_strfreev(found.groups);
            found = discoveries_run(world.discoveries, &discovery_query, world.now);
            assert_true(g_strv_length(found.groups) <= MAX_DISCOVERED_TARGETS);
            crowded_runs += found.has_unlisted;
        }
        if (second % 15 == 7)
            scrape_all(&world, &found);
    }
    assert_int_equal(world.received, world.added);
    assert_true(crowded_runs > 10 && !found.has_unlisted && !found.groups[0]);
    g_strfreev(found.groups);
    world_free(&world);
}

UNIT_TEST(a_service_is_listed_for_five_minutes_after_its_last_sample)
{
    struct world world = world_new();
    tick(&world, 1, 0, 1);
    for (int second = 0; second < 320; second++) {
        struct discovered found = discoveries_run(world.discoveries, &discovery_query, world.now);
        assert_int_equal(g_strv_length(found.groups), second <= 300);
        g_strfreev(found.groups);
        tick(&world, 0, 0, 1);
    }
    world_free(&world);
}

RUN_UNIT_TESTS(cmocka_unit_test(overlapping_failing_and_absent_readers_get_each_sample_once),
               cmocka_unit_test(a_fixed_edge_outlives_the_merging_of_windows),
               cmocka_unit_test(the_stalest_cursor_makes_room),
               cmocka_unit_test(discovered_targets_serve_each_sample_once_as_services_come_and_go),
               cmocka_unit_test(a_service_is_listed_for_five_minutes_after_its_last_sample))
