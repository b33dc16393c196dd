#include "aggregate/process/mapped_file.h"
#include "tests/unit/unit_test.h"

#define PAGES 256
#define VERSIONS 8

/* The model gives each page's offset in its file, or 0. */
struct version {
    struct address_space *space;
    uint64_t model[PAGES];
};

static void compare(const struct version *version)
{
    for (uint64_t page = 0; page < PAGES; page++) {
        const struct mapping *found = address_space_find(version->space, page);
        assert_int_equal(found ? found->file_offset + page - found->start : 0,
                         version->model[page]);
    }
}

UNIT_TEST(forks_and_changes_match_a_flat_model)
{
    g_autoptr(GRand) random = seeded_random();
    struct mapped_file file = {0};
    struct version versions[VERSIONS] = {0};
    for (uint64_t round = 1; round <= 5000; round++) {
        struct version *version = &versions[random_below(random, VERSIONS)];
        if (round % 10 == 0) {
            struct version parent = versions[random_below(random, VERSIONS)];
            address_space_ref(parent.space);
            address_space_unref(version->space);
            *version = parent;
        }
        struct mapping mapping = {random_below(random, PAGES), 0, round * PAGES, 0, &file};
        mapping.end = mapping.start + 1 + random_below(random, MIN(PAGES - mapping.start, 24));
        mapped_file_ref(&file);
        address_space_map(&version->space, &mapping);
        for (uint64_t page = mapping.start; page < mapping.end; page++)
            version->model[page] = mapping.file_offset + page - mapping.start;
        compare(&versions[round % VERSIONS]);
    }
    for (size_t i = 0; i < VERSIONS; i++)
        address_space_unref(versions[i].space);
    assert_int_equal(file.references, 0);
}

RUN_UNIT_TESTS(cmocka_unit_test(forks_and_changes_match_a_flat_model))
