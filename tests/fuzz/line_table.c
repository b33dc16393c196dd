/* The input is a first line in four bytes, a position in two, and a table. Every format reads it.
 */
#include "aggregate/runtime/cpython/line_table.h"

#include <glib.h>

#include "tests/fuzz/fuzz.h"

bool fuzz(struct cursor input)
{
    int32_t first_line = (int32_t)cursor_signed(&input, 4);
    int64_t position = cursor_signed(&input, 2);
    bool has_line = false;
    for (unsigned minor = 9; minor <= 11; minor++) {
        struct line_table table = {minor, first_line, input, false};
        uint32_t line = line_table_find(&table, position);
        g_assert(line <= INT32_MAX);

        /* Of a table that was cut short it gives the right line or none. */
        table.bytes = cursor_over(input.at, cursor_left(&input) / 2);
        table.is_cut_short = true;
        uint32_t from_part = line_table_find(&table, position);
        g_assert(from_part == line || !from_part);
        has_line |= from_part != 0;
    }
    return has_line;
}
