#include "aggregate/runtime/cpython/line_table.h"

#define NO_LINE 0

/* Pairs of (bytes to the next change, change of line). */
static int64_t find_in_lnotab(const struct line_table *table, int64_t position)
{
    int64_t line = table->first_line;
    for (struct cursor bytes = table->bytes; cursor_left(&bytes) >= 2;) {
        position -= cursor_byte(&bytes);
        if (position < 0)
            return line;
        line += cursor_signed(&bytes, 1);
    }
    return table->is_cut_short ? NO_LINE : line;
}

/* Pairs of (length of a range in bytes, change of line for it); -128 means that it has none. */
static int64_t find_in_ranges(const struct line_table *table, int64_t position)
{
    int64_t line = table->first_line;
    for (struct cursor bytes = table->bytes; cursor_left(&bytes) >= 2;) {
        position -= cursor_byte(&bytes);
        int64_t change = cursor_signed(&bytes, 1);
        line += change == INT8_MIN ? 0 : change;
        if (position < 0)
            return change == INT8_MIN ? NO_LINE : line;
    }
    return NO_LINE;
}

/* Six bits a byte, lowest first; the lowest of all is the sign. */
static int64_t read_signed_varint(struct cursor *bytes)
{
    uint64_t value = 0;
    uint8_t byte = 64;
    for (unsigned shift = 0; byte & 64 && shift < 36; shift += 6) {
        byte = cursor_byte(bytes);
        value |= (uint64_t)(byte & 63) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only the first byte of an entry has its top bit set. It holds the entry's form, and the number
 * of two-byte units that it covers. */
static int64_t find_in_locations(const struct line_table *table, int64_t position)
{
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG = 14, NONE = 15 };
    int64_t line = table->first_line;
    for (struct cursor bytes = table->bytes; cursor_left(&bytes);) {
        uint8_t first = cursor_byte(&bytes);
        if (!(first & 0x80))
            continue;
        int form = first >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG)
            line += read_signed_varint(&bytes);
        else if (form >= ONE_LINE && form != NONE)
            line += form - ONE_LINE;
        position -= INT64_C(2) * ((first & 7) + 1);
        if (position < 0)
            return form == NONE || bytes.failed ? NO_LINE : line;
    }
    return NO_LINE;
}

uint32_t line_table_find(const struct line_table *table, int64_t position)
{
    int64_t line = table->first_line;
    if (position >= 0 && table->minor <= 9)
        line = find_in_lnotab(table, position);
    else if (position >= 0 && table->minor == 10)
        line = find_in_ranges(table, position);
    else if (position >= 0)
        line = find_in_locations(table, position);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : NO_LINE;
}
