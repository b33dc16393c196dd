/* A real library with random bytes changed or its end cut off: every address must still get a rule
 * and perhaps a name. The sanitizers watch for the rest. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "aggregate/binary/binary.h"
#include "aggregate/binary/cfi_evaluate.h"
#include "aggregate/binary/machine_code.h"
#include "aggregate/binary/rule_compile.h"
#include "aggregate/runtime/runtimes.h"
#include "tests/unit/unit_test.h"

#define LIBRARY LIBRARIES "libz.so.1"
#define BLOCK_BYTES (1U << RULE_BLOCK_SHIFT)

static struct binary *binary_from(const void *bytes, size_t size)
{
    int fd = memfd_create("damaged", 0);
    assert_int_equal(write(fd, bytes, size), size);
    return binary_open(fd);
}

static bool read_anything(void *memory G_GNUC_UNUSED, uint64_t address, void *out, uint32_t size)
{
    memset(out, (int)address, size);
    return true;
}

/* Returns how many of the offsets tried had a name. */
static unsigned read_everything(struct binary *binary, size_t size)
{
    unsigned named = 0;
    for (uint64_t begin = 0; begin < size; begin += BLOCK_BYTES) {
        struct rule_span spans[BLOCK_BYTES];
        size_t count = rule_compile(binary, begin, begin + BLOCK_BYTES, spans, BLOCK_BYTES);
        assert_true(count && spans[0].offset == begin);
        for (size_t i = 1; i < count; i++)
            assert_in_range(spans[i].offset, spans[i - 1].offset + 1, begin + BLOCK_BYTES - 1);

        struct cfi_function function;
        struct cfi_row row;
        struct frame_registers registers = {.known = UINT32_MAX};
        struct frame_registers caller;
        if (!binary_row_at(binary, begin, &function, &row))
            cfi_apply_row(&row, &(struct cfi_frame){&registers, read_anything, NULL}, &caller);
        machine_code_derive_rule(binary->elf, begin, begin / BLOCK_BYTES % 2, &spans[0].rule);

        uint64_t function_offset = 0;
        g_autofree char *name = binary_symbol(binary, begin, &function_offset);
        named += name != NULL;
    }
    return named;
}

UNIT_TEST(changed_bytes_do_no_harm)
{
    g_autofree char *original = NULL;
    size_t size = 0;
    assert_true(g_file_get_contents(LIBRARY, &original, &size, NULL));
    struct binary *whole = binary_from(original, size);
    assert_true(read_everything(whole, size) > 10);
    const struct elf_extent targets[] = {
        {0, 1024},
        {size - 2048, 2048},
        elf_section_extent(elf_file_section(whole->elf, ".eh_frame")),
        elf_section_extent(elf_file_section(whole->elf, ".eh_frame_hdr")),
        elf_section_extent(elf_file_section(whole->elf, ".dynsym")),
        elf_section_extent(elf_file_section(whole->elf, ".dynamic")),
        elf_section_extent(elf_file_section(whole->elf, ".gnu.hash")),
        elf_section_extent(elf_file_section(whole->elf, ".rela.plt")),
        elf_section_extent(elf_file_section(whole->elf, ".text")),
    };
    binary_unref(whole);

    g_autoptr(GRand) random = seeded_random();
    for (unsigned round = 0; round < 500; round++) {
        g_autofree uint8_t *bytes = g_memdup2(original, size);
        struct elf_extent target = targets[round % G_N_ELEMENTS(targets)];
        for (unsigned i = random_below(random, 64); i > 0; i--)
            bytes[target.offset + random_below(random, target.size)] =
                (uint8_t)(i % 3 ? g_rand_int(random) : 0xff);
        struct binary *binary = binary_from(bytes, size);
        read_everything(binary, size);
        binary_unref(binary);
    }
}

UNIT_TEST(a_file_cut_short_while_open_has_no_names)
{
    g_autofree char *original = NULL;
    size_t size = 0;
    assert_true(g_file_get_contents(LIBRARY, &original, &size, NULL));
    struct binary *binary = binary_from(original, size);
    assert_true(binary_is_unchanged(binary));
    assert_int_equal(ftruncate(binary->elf->fd, 100), 0);
    assert_false(binary_is_unchanged(binary));
    assert_int_equal(read_everything(binary, size), 0);
    binary_unref(binary);
}

UNIT_TEST(a_file_that_hangs_is_not_taken_for_plain)
{
    struct code_region region = {.binary = binary_open(open(LIBRARY, O_RDONLY))};
    assert_true(binary_lock(region.binary));
    assert_true(runtimes_inspect(NULL, NULL, &region));
    binary_unlock(region.binary);
    assert_false(runtimes_inspect(NULL, NULL, &region));
    binary_unref(region.binary);
}

RUN_UNIT_TESTS(cmocka_unit_test(a_file_that_hangs_is_not_taken_for_plain),
               cmocka_unit_test(changed_bytes_do_no_harm),
               cmocka_unit_test(a_file_cut_short_while_open_has_no_names))
