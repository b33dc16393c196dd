/* CPython's three formats of line table: co_lnotab, 3.10's, and the location table of 3.11 on. */
#pragma once

#include "aggregate/binary/cursor.h"

struct line_table {
    unsigned minor;
    int32_t first_line;
    struct cursor bytes;
    bool is_cut_short;
};

/* The line of the instruction at a byte offset, or 0 if it has none. */
uint32_t line_table_find(const struct line_table *table, int64_t position);
