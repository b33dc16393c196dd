#include "aggregate/runtime/jit/code_map.h"

#include <xxhash.h>

#include "bpf/address_tree.h"

#define ENTRY_OVERHEAD_BYTES 96 /* the box's header and the tree's node */

void code_map_init(struct code_map *map)
{
    *map = (struct code_map){address_tree_new(g_atomic_rc_box_release)};
}

void code_map_clear(struct code_map *map)
{
    g_tree_unref(map->by_start);
    *map = (struct code_map){0};
}

static struct jit_code *last_starting_by(const struct code_map *map, uint64_t address)
{
    GTreeNode *node = address_tree_floor(map->by_start, address);
    return node ? g_tree_node_value(node) : NULL;
}

struct jit_code *code_map_find(const struct code_map *map, uint64_t address)
{
    struct jit_code *code = last_starting_by(map, address);
    return code && address - code->start < code->size ? code : NULL;
}

static void forget(struct code_map *map, struct jit_code *code)
{
    map->bytes -= g_atomic_rc_box_get_size(code) + ENTRY_OVERHEAD_BYTES;
    g_tree_remove(map->by_start, GSIZE_TO_POINTER(code->start));
}

static int compare_worth(const void *left, const void *right)
{
    const struct jit_code *a = *(struct jit_code *const *)left;
    const struct jit_code *b = *(struct jit_code *const *)right;
    if (a->was_sampled != b->was_sampled)
        return a->was_sampled - b->was_sampled;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

static void shed(struct code_map *map)
{
    g_autoptr(GPtrArray) codes = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(map->by_start); node; node = g_tree_node_next(node))
        g_ptr_array_add(codes, g_tree_node_value(node));
    g_ptr_array_sort(codes, compare_worth);
    for (unsigned i = 0; map->bytes > MAX_CODE_MAP_BYTES / 2; i++)
        forget(map, codes->pdata[i]);
}

void code_map_add(struct code_map *map, uint64_t start, uint64_t size, const char *name,
                  size_t name_length)
{
    name_length = strnlen(name, MIN(name_length, MAX_CODE_NAME_BYTES));
    if (!name_length || start + size <= start)
        return;
    struct jit_code *code = g_atomic_rc_box_alloc(sizeof *code + name_length + 1);
    *code = (struct jit_code){start, size, map->next_serial++, XXH3_64bits(name, name_length)};
    code->name[name_length] = 0;
    memcpy(code->name, name, name_length); /* which may have been one of those that go now */

    for (struct jit_code *old = NULL;
         (old = last_starting_by(map, start + size - 1)) && old->start + old->size > start;)
        forget(map, old);
    g_tree_insert(map->by_start, GSIZE_TO_POINTER(start), code);
    map->bytes += g_atomic_rc_box_get_size(code) + ENTRY_OVERHEAD_BYTES;
    if (map->bytes > MAX_CODE_MAP_BYTES)
        shed(map);
}
