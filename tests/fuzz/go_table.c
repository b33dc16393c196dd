/* The input is a small ELF file with Go's pclntab. */
#include "aggregate/binary/go_table.h"
#include "tests/fuzz/fuzz.h"

#define MAX_RULES_PER_FUNCTION 8

struct reader {
    struct go_table *table; /* not the one that is being visited, which keeps its place */
    bool has_inlined_call;
};

static void read_function(void *context, uint64_t address, const char *name G_GNUC_UNUSED)
{
    struct reader *reader = context;
    struct unwind_rule rule;
    uint64_t until = 0;
    for (int i = 0; i < MAX_RULES_PER_FUNCTION; i++, address = until) {
        if (!go_table_rule(reader->table, address, &until, &rule))
            return;
        g_assert(until > address);
        struct source_lines lines;
        lines.count = 0;
        go_table_lines(reader->table, address, &lines);
        reader->has_inlined_call |= lines.count > 1;
        source_lines_clear(&lines);
    }
}

bool fuzz(struct cursor input)
{
    struct elf_file *file = elf_file_open(fuzz_file(input));
    struct go_table *visited = go_table_new(file);
    struct reader reader = {go_table_new(file)};
    if (visited)
        go_table_visit(visited, read_function, &reader);
    go_table_free(visited);
    go_table_free(reader.table);
    elf_file_free(file);
    return reader.has_inlined_call;
}
