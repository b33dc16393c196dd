/* The binary search that bsearch() is not: for the place of a key, not for an equal element. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The number of elements that `leads` holds for. They must all come before the others. */
static inline size_t count_leading(GArray *array, bool (*leads)(const void *element, uint64_t key),
                                   uint64_t key)
{
    size_t element_size = g_array_get_element_size(array);
    size_t low = 0;
    for (size_t high = array->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (leads(array->data + middle * element_size, key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
