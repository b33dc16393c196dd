/* Finds the innermost of some nested ranges of addresses. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdint.h>

GArray *range_index_new(void);

/* Adds the ranges of a DIE, and tells whether it has any. */
gboolean range_index_add(GArray *index, Dwarf_Die *die, uint32_t owner, uint32_t depth);

/* To be called after the last addition. */
void range_index_sort(GArray *index);

/* The owner of the deepest range that holds the address, the lowest among equals; or UINT32_MAX. */
uint32_t range_index_find(GArray *index, uint64_t address);
