/* A GTree whose keys are the addresses at which things start. */
#pragma once

#include <glib.h>
#include <stdint.h>

static inline int address_tree_compare(const void *left, const void *right,
                                       void *unused G_GNUC_UNUSED)
{
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

static inline GTree *address_tree_new(GDestroyNotify free_value)
{
    return g_tree_new_full(address_tree_compare, NULL, NULL, free_value);
}

/* The last node that starts at or below `address`, or NULL. */
static inline GTreeNode *address_tree_floor(GTree *tree, uint64_t address)
{
    GTreeNode *above = g_tree_upper_bound(tree, GSIZE_TO_POINTER(address));
    return above ? g_tree_node_previous(above) : g_tree_node_last(tree);
}
