/* The input is a small ELF file: its headers, notes, call-frame index, symbols and code. */
#include "aggregate/binary/machine_code.h"
#include "aggregate/binary/plt_names.h"
#include "aggregate/binary/rule_compile.h"
#include "tests/fuzz/fuzz.h"

#define BLOCK_BYTES (1U << RULE_BLOCK_SHIFT)

static void read_code(const struct elf_file *file, uint64_t offset)
{
    struct unwind_rule rule;
    machine_code_derive_rule(file, offset, machine_code_is_return_site(file, offset), &rule);
    machine_code_follows_clone(file, offset);
    const GElf_Shdr *plt = elf_file_section(file, ".plt");
    if (plt)
        g_free(plt_target_at(file, plt->sh_addr + plt->sh_size / 2).symbol);
}

bool fuzz(struct cursor input)
{
    struct binary *binary = binary_open(fuzz_file(input));
    bool has_rule = false;
    bool has_name = false;
    for (uint64_t begin = 0; begin < cursor_left(&input); begin += BLOCK_BYTES) {
        struct rule_span spans[BLOCK_BYTES];
        size_t count = rule_compile(binary, begin, begin + BLOCK_BYTES, spans, BLOCK_BYTES);
        g_assert(count && spans[0].offset == begin);
        g_assert(spans[count - 1].offset < begin + BLOCK_BYTES);
        for (size_t i = 1; i < count; i++) {
            g_assert(spans[i].offset > spans[i - 1].offset);
            has_rule |= spans[i].rule.kind == RULE_TABLE;
        }
        uint64_t offset = spans[count / 2].offset;
        read_code(binary->elf, offset);
        g_autofree char *name = binary_symbol(binary, offset, &(uint64_t){0});
        has_name |= name != NULL;
    }
    binary_unref(binary);
    return has_rule && has_name;
}
