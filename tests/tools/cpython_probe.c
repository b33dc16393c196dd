/* Shows the system tests what the exporter makes of CPython.
 *   cpython_probe layout FILE   prints the offsets that it would use
 *   cpython_probe lines MINOR   reads "first_line table_in_base64 size" for each code object, and
 *                               prints the line of every second byte of its bytecode */
#include <fcntl.h>
#include <stdio.h>

#include "aggregate/runtime/cpython/interpreter_file.h"
#include "aggregate/runtime/cpython/line_table.h"

static int print_layout(const char *path)
{
    struct elf_file *file = elf_file_open(open(path, O_RDONLY));
    g_autofree struct interpreter_file *interpreter = interpreter_file_read(file);
    elf_file_free(file);
    if (!interpreter || !interpreter->is_supported)
        return 1;
#define X(name) printf(#name " %u\n", interpreter->layout.name);
    PYTHON_LAYOUT(X)
#undef X
    printf("tuple_size %d\ntuple_items %d\ntype_name %d\ntype_flags %d\ncell_value %d\n"
           "copies_entries %d\nowner_c_stack %d\n",
           PYTHON_TUPLE_SIZE, PYTHON_TUPLE_ITEMS, PYTHON_TYPE_NAME, PYTHON_TYPE_FLAGS,
           PYTHON_CELL_VALUE, PYTHON_COPIES_ENTRIES, PYTHON_OWNER_C_STACK);
    return 0;
}

static int print_lines(unsigned minor)
{
    g_autofree char *text = NULL;
    for (size_t capacity = 0; getline(&text, &capacity, stdin) > 0; putchar('\n')) {
        g_auto(GStrv) fields = g_strsplit(text, " ", 3);
        size_t size = 0;
        g_autofree uint8_t *bytes = g_base64_decode(fields[1], &size);
        struct line_table table = {minor, (int32_t)g_ascii_strtoll(fields[0], NULL, 10),
                                   cursor_over(bytes, size), false};
        for (int64_t at = 0, end = g_ascii_strtoll(fields[2], NULL, 10); at < end; at += 2)
            printf("%u ", line_table_find(&table, at));
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    if (g_str_equal(argv[1], "layout"))
        return print_layout(argv[2]);
    return print_lines((unsigned)g_ascii_strtoull(argv[2], NULL, 10));
}
