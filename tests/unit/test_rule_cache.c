#include <fcntl.h>

#include "aggregate/unwind/rule_cache.h"
#include "tests/unit/unit_test.h"

#define FRAME_SIZES 20000

/* A function in which each byte has a frame of its own size: more rules than the dictionary holds.
 * One row in four bytes overflows a block's line but not a fine block's. */
__asm__(".text\n"
        "many_frames: .cfi_startproc\n"
        ".rept " G_STRINGIFY(FRAME_SIZES) "\n"
                                          "    .fill 4, 1, 0x90\n"
                                          "    .cfi_adjust_cfa_offset 8\n"
                                          ".endr\n"
                                          "    ret\n"
                                          "    .cfi_endproc\n");
extern const char many_frames[];
extern const char __ehdr_start[]; /* NOLINT: the linker's name */

struct fixture {
    struct rule_line lines[4];
    struct unwind_rule rules[RULE_DICTIONARY_SIZE];
    struct rule_cache *cache;
    struct binary *binary;
    uint64_t offset; /* of many_frames */
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    fixture->cache = rule_cache_new(fixture->lines, G_N_ELEMENTS(fixture->lines), fixture->rules);
    fixture->binary = binary_open(open("/proc/self/exe", O_RDONLY));
    return !elf_file_offset_of(fixture->binary->elf,
                               (uintptr_t)many_frames - (uintptr_t)__ehdr_start, &fixture->offset);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    rule_cache_free(fixture->cache);
    binary_unref(fixture->binary);
    g_free(fixture);
    return 0;
}

UNIT_TEST(rules_stay_right_when_lines_and_dictionary_overflow)
{
    struct fixture *fixture = *state;
    for (uint64_t at = 0; at < UINT64_C(4) * FRAME_SIZES; at += 3) {
        struct unwind_rule rule =
            rule_cache_get(fixture->cache, fixture->binary, fixture->offset + at);
        assert_int_equal(rule.kind, RULE_TABLE);
        assert_int_equal(rule.cfa_offset, ARCH_CALL_BYTES + at / 4 * 8);
    }
}

/* BPF may read a line while user space replaces it, and so see any mixture of the two. */
UNIT_TEST(a_half_written_line_is_a_miss)
{
    enum { WORDS = sizeof(struct rule_line) / sizeof(uint64_t) };
    struct fixture *fixture = *state;
    struct rule_line lines[2];
    for (uint64_t i = 0; i < 2; i++) {
        uint64_t offset = ((fixture->offset >> RULE_BLOCK_SHIFT) + 1 + i) << RULE_BLOCK_SHIFT;
        rule_cache_get(fixture->cache, fixture->binary, offset);
        for (size_t line = 0; line < G_N_ELEMENTS(fixture->lines); line++)
            if (fixture->lines[line].key ==
                rule_line_key(fixture->binary->id, offset, RULE_BLOCK_SHIFT))
                lines[i] = fixture->lines[line];
    }
    for (uint32_t from_second = 0; from_second < 1U << WORDS; from_second++) {
        struct rule_line mixed;
        for (size_t i = 0; i < WORDS; i++)
            memcpy((char *)&mixed + 8 * i, (char *)&lines[from_second >> i & 1] + 8 * i, 8);
        const struct rule_line *whole = &lines[from_second & 1];
        uint32_t right = rule_line_find(whole, whole->key, 50, RULE_BLOCK_SHIFT);
        assert_true(right >= RULE_ID_FIRST_FREE);
        assert_int_equal(rule_line_find(&mixed, mixed.key, 50, RULE_BLOCK_SHIFT),
                         memcmp(&mixed, whole, sizeof mixed) ? RULE_ID_MISS : right);
    }
}

RUN_UNIT_TESTS(cmocka_unit_test_setup_teardown(rules_stay_right_when_lines_and_dictionary_overflow,
                                               set_up, tear_down),
               cmocka_unit_test_setup_teardown(a_half_written_line_is_a_miss, set_up, tear_down))
