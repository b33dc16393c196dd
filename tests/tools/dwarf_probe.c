/* dwarf_probe FILE: for each address on its input, the daemon's symbol on a line; then
 * "NAME<tab>FILE<tab>LINE" for each call that pprof_debuginfo finds; then an empty line. */
#include <fcntl.h>
#include <stdio.h>

#include "aggregate/binary/binary.h"
#include "aggregate/debug_info/child/dwarf_lines.h"

int main(int argc, char **argv)
{
    static struct dwarf_lines *dwarf;
    dwarf = argc == 2 ? dwarf_lines_open(open(argv[1], O_RDONLY | O_CLOEXEC), -1) : NULL;
    struct binary *binary = dwarf ? binary_open(open(argv[1], O_RDONLY | O_CLOEXEC)) : NULL;
    for (char text[64]; dwarf && fgets(text, sizeof text, stdin);) {
        uint64_t address = g_ascii_strtoull(text, NULL, 16);
        uint64_t offset = 0;
        elf_file_offset_of(binary->elf, address, &offset);
        g_autofree char *symbol = binary_symbol(binary, offset, &offset);
        puts(symbol ? symbol : "?");
        struct source_lines lines = {0};
        dwarf_lines_find(dwarf, address, &lines);
        for (const struct source_line *line = lines.lines; line < lines.lines + lines.count; line++)
            printf("%s\t%s\t%u\n", line->system_name ? line->system_name : "",
                   line->file ? line->file : "", line->line);
        putchar('\n');
        source_lines_clear(&lines);
    }
    binary_unref(binary);
    return !dwarf;
}
