#include "exporter/profile/budget.h"
#include "exporter/profile/pprof.h"
#include "exporter/profile/profile.pb-c.h"
#include "tests/unit/gunzip.h"
#include "tests/unit/simulated_host.h"
#include "tests/unit/unit_test.h"

struct written {
    Pprof__Profile *profile;
    size_t bytes;
    uint64_t trimmed;
};

static struct written write_profile(struct store *store, struct selection_options options,
                                    struct budget budget)
{
    static struct pprof_scratch scratch; /* shared, to show that no profile leaves a trace in it */
    struct selection *selection =
        selection_new(store, (struct time_range){0, 100 * SECOND_NS}, &options);
    struct encoder *encoder = pprof_encoder_new(
        selection, (struct pprof_options){1, &(struct label_schema){0}}, &scratch);
    struct written written = {.trimmed = budget_write(selection, encoder, budget)};
    g_autoptr(GPtrArray) comments = g_ptr_array_new();
    g_autoptr(GBytes) packed = encoder->finish(encoder, comments);
    selection_free(selection);

    g_autoptr(GBytes) plain = gunzip(packed);
    written.bytes = g_bytes_get_size(plain);
    written.profile = pprof__profile__unpack(NULL, written.bytes, g_bytes_get_data(plain, NULL));
    assert_non_null(written.profile);
    return written;
}

static const char *name_at(const Pprof__Profile *profile, uint64_t location_id)
{
    assert_in_range(location_id, 1, profile->n_location);
    const Pprof__Location *location = profile->location[location_id - 1];
    assert_int_equal(location->id, location_id);
    assert_int_equal(profile->mapping[location->mapping_id - 1]->id, location->mapping_id);
    const Pprof__Function *function = profile->function[location->line[0]->function_id - 1];
    assert_int_equal(function->id, location->line[0]->function_id);
    assert_in_range(function->name, 1, profile->n_string_table - 1);
    return profile->string_table[function->name];
}

static void add_to(GHashTable *sums, const char *key, int64_t count)
{
    g_hash_table_insert(sums, g_strdup(key), (char *)g_hash_table_lookup(sums, key) + count);
}

/* The weight under each "service;root;caller", and under "" the whole. */
static GHashTable *weights_by_prefix(const Pprof__Profile *profile)
{
    GHashTable *sums = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < profile->n_sample; i++) {
        const Pprof__Sample *sample = profile->sample[i];
        add_to(sums, "", sample->value[0]);
        if (!sample->n_label)
            continue;
        assert_string_equal(profile->string_table[sample->label[0]->key], "service");
        g_autoptr(GString) path = g_string_new(profile->string_table[sample->label[0]->str]);
        add_to(sums, path->str, sample->value[0]);
        for (size_t depth = sample->n_location_id; depth-- > 0;) {
            const char *name = name_at(profile, sample->location_id[depth]);
            if (g_str_equal(name, "[trimmed]"))
                assert_int_equal(depth, 0);
            else
                add_to(sums, g_string_append(g_string_append_c(path, ';'), name)->str,
                       sample->value[0]);
        }
    }
    return sums;
}

/* Trimming invents no caller. Totals are exact down to `exact_depth` names, if that is not 0. */
static void expect_within(const Pprof__Profile *trimmed, GHashTable *whole, unsigned exact_depth)
{
    g_autoptr(GHashTable) found = weights_by_prefix(trimmed);
    GHashTableIter iterator;
    void *path = NULL;
    void *weight = NULL;
    for (g_hash_table_iter_init(&iterator, found);
         g_hash_table_iter_next(&iterator, &path, &weight);) {
        unsigned depth = *(char *)path != 0;
        for (const char *at = path; depth <= exact_depth && (at = strchr(at, ';')); at++)
            depth++;
        if (depth <= exact_depth)
            assert_ptr_equal(weight, g_hash_table_lookup(whole, path));
        else
            assert_true(weight <= g_hash_table_lookup(whole, path));
    }
}

static struct store *simulated_store(GRand *random, unsigned services)
{
    struct store *store = store_new(0, 100 * SECOND_NS);
    struct simulated_host host;
    simulated_host_init(&host, (struct host_shape){300, services, 2, 600 / services + 1, 200},
                        random);
    for (int64_t second = 1; second < 5; second++)
        simulated_host_run(&host, store, second * SECOND_NS);
    simulated_host_clear(&host);
    return store;
}

UNIT_TEST(any_budget_is_kept_with_exact_totals)
{
    g_autoptr(GRand) random = seeded_random();
    for (int round = 0; round < 8; round++) {
        struct store *store = simulated_store(random, 1 + random_below(random, 12));
        struct selection_options options = {.root = round % 2 ? LABEL_PID : LABEL_COUNT,
                                            .keeps_windows_apart = round % 3 == 0,
                                            .max_stacks = SIZE_MAX};
        struct written whole = write_profile(store, options, (struct budget){SIZE_MAX, SIZE_MAX});
        g_autoptr(GHashTable) weights = weights_by_prefix(whole.profile);
        assert_int_equal(whole.trimmed, 0);
        assert_int_equal(GPOINTER_TO_SIZE(g_hash_table_lookup(weights, "")), 1200);
        for (int i = 0; i < 5; i++) {
            struct budget budget = {60 + random_below(random, whole.profile->n_sample),
                                    10000 + random_below(random, whole.bytes)};
            if (!i)
                budget = (struct budget){whole.profile->n_sample, whole.bytes + 2048};
            struct written cut = write_profile(store, options, budget);
            assert_true(cut.bytes <= budget.bytes && cut.profile->n_sample <= budget.samples);
            assert_true(i || !cut.trimmed);
            assert_true(!cut.trimmed || cut.bytes > budget.bytes / 3 ||
                        cut.profile->n_sample > budget.samples / 3 || budget.samples < 200);
            expect_within(cut.profile, weights, options.root == LABEL_COUNT ? 1 : 2);
            pprof__profile__free_unpacked(cut.profile, NULL);
        }
        pprof__profile__free_unpacked(whole.profile, NULL);
        store_free(store);
    }
}

UNIT_TEST(the_whole_total_survives_too_many_services_and_too_little_memory)
{
    g_autoptr(GRand) random = seeded_random();
    struct store *store = simulated_store(random, 300);
    struct selection_options options = {.root = LABEL_COUNT, .max_stacks = SIZE_MAX};
    struct written whole = write_profile(store, options, (struct budget){SIZE_MAX, SIZE_MAX});
    g_autoptr(GHashTable) weights = weights_by_prefix(whole.profile);

    struct written crowded = write_profile(store, options, (struct budget){20, 5000});
    assert_true(crowded.bytes <= 5000 && crowded.profile->n_sample <= 20);
    expect_within(crowded.profile, weights, 0);

    options.max_stacks = 50;
    struct written overflowed = write_profile(store, options, (struct budget){SIZE_MAX, SIZE_MAX});
    assert_true(overflowed.profile->n_sample < whole.profile->n_sample);
    expect_within(overflowed.profile, weights, 1);

    pprof__profile__free_unpacked(whole.profile, NULL);
    pprof__profile__free_unpacked(crowded.profile, NULL);
    pprof__profile__free_unpacked(overflowed.profile, NULL);
    store_free(store);
}

RUN_UNIT_TESTS(cmocka_unit_test(any_budget_is_kept_with_exact_totals),
               cmocka_unit_test(the_whole_total_survives_too_many_services_and_too_little_memory))
