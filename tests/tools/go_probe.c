/* go_probe FILE COUNT [damaged]: prints the lines of seeded random addresses of a Go program, as
 * addr2line does. With "damaged" it goes on to do so for copies whose table has random bytes. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "aggregate/binary/go_table.h"

#define DAMAGED_COPIES 60

static struct elf_file *file_from(const void *bytes, size_t size)
{
    int fd = memfd_create("go", 0);
    g_assert(write(fd, bytes, size) == (ssize_t)size);
    return elf_file_open(fd);
}

/* Padding between functions has no line, and is passed over. */
static void print_lines(const struct elf_file *file, GRand *random, uint64_t count)
{
    struct go_table *table = go_table_new(file);
    const GElf_Shdr *text = elf_file_section(file, ".text");
    for (uint64_t tries = 2 * count; count && tries; tries--) {
        uint64_t address = text->sh_addr + g_rand_int(random) % text->sh_size;
        uint64_t until = 0;
        struct unwind_rule rule;
        struct source_lines lines = {0};
        g_assert(!go_table_rule(table, address, &until, &rule) || until > address);
        go_table_lines(table, address, &lines);
        if (lines.count && lines.lines[0].line) {
            printf("%#" PRIx64 "\n", address);
            for (const struct source_line *at = lines.lines; at < lines.lines + lines.count; at++)
                printf("%s\n%s:%u\n", at->name, at->file ? at->file : "??", at->line);
            putchar('\n');
            count--;
        }
        source_lines_clear(&lines);
    }
    go_table_free(table);
}

int main(int argc, char **argv)
{
    g_autofree char *original = NULL;
    size_t size = 0;
    if (argc < 3 || !g_file_get_contents(argv[1], &original, &size, NULL))
        return 2;
    uint64_t count = g_ascii_strtoull(argv[2], NULL, 10);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct elf_file *file = file_from(original, size);
    print_lines(file, random, count);
    struct elf_extent table = elf_section_extent(elf_file_section(file, ".gopclntab"));
    elf_file_free(file);

    for (unsigned copy = 1; argc > 3 && copy <= DAMAGED_COPIES; copy++) {
        g_autofree char *bytes = g_memdup2(original, size);
        for (unsigned i = 0; i < copy * 500; i++)
            bytes[table.offset + 4 + g_rand_int(random) % (table.size - 4)] =
                (char)g_rand_int(random);
        file = file_from(bytes, size);
        print_lines(file, random, count);
        elf_file_free(file);
    }
    return 0;
}
