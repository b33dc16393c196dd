#include "aggregate/debug_info/child/range_index.h"

#include "aggregate/sorted_array.h"

struct range {
    uint64_t begin, end;
    uint64_t furthest_end; /* of this and those before it */
    uint32_t owner, depth;
};

GArray *range_index_new(void)
{
    return g_array_new(false, false, sizeof(struct range));
}

/* Linkers leave the ranges of discarded functions at address 0 or 1. */
gboolean range_index_add(GArray *index, Dwarf_Die *die, uint32_t owner, uint32_t depth)
{
    struct range range = {.owner = owner, .depth = depth};
    unsigned before = index->len;
    Dwarf_Addr base = 0;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.begin, &range.end)) > 0;)
        if (range.begin > 1 && range.begin < range.end)
            g_array_append_val(index, range);
    return index->len > before;
}

static int by_beginning(const void *left, const void *right)
{
    uint64_t a = ((const struct range *)left)->begin;
    uint64_t b = ((const struct range *)right)->begin;
    return (a > b) - (a < b);
}

void range_index_sort(GArray *index)
{
    g_array_sort(index, by_beginning);
    uint64_t furthest = 0;
    for (unsigned i = 0; i < index->len; i++) {
        struct range *range = &g_array_index(index, struct range, i);
        range->furthest_end = furthest = MAX(furthest, range->end);
    }
}

static bool begins_by(const void *range, uint64_t address)
{
    return ((const struct range *)range)->begin <= address;
}

uint32_t range_index_find(GArray *index, uint64_t address)
{
    const struct range *best = NULL;
    for (size_t i = count_leading(index, begins_by, address); i-- > 0;) {
        const struct range *range = &g_array_index(index, struct range, i);
        if (range->furthest_end <= address)
            break;
        if (range->end > address && (!best || range->depth > best->depth ||
                                     (range->depth == best->depth && range->owner < best->owner)))
            best = range;
    }
    return best ? best->owner : UINT32_MAX;
}
