#include "bpf/loaded_programs.h"

#include <stdbool.h>

#include "bpf/address_tree.h"

#define MAX_PROGRAMS 65536
#define ASSUMED_BYTES (64U << 10)
#define PREFIX "bpf_prog_"
#define TAG_DIGITS 16

struct program {
    uint32_t size;
    char name[];
};

static GMutex lock;

/* With the lock. */
static GTree *programs(void)
{
    static GTree *tree;
    if (!tree)
        tree = address_tree_new(g_free);
    return tree;
}

/* The kernel's symbol has a hash of the code in it, which would split one program's samples. */
static struct program *program_new(uint32_t size, const char *symbol)
{
    size_t skipped = strlen(PREFIX) + TAG_DIGITS;
    bool has_tag = g_str_has_prefix(symbol, PREFIX) && strlen(symbol) >= skipped;
    g_autofree char *name =
        has_tag ? g_strconcat(PREFIX, symbol[skipped] ? symbol + skipped + 1 : "unnamed", NULL)
                : g_strdup(symbol);
    struct program *program = g_malloc(sizeof *program + strlen(name) + 1);
    program->size = size ? size : ASSUMED_BYTES;
    memcpy(program->name, name, strlen(name) + 1);
    return program;
}

void loaded_programs_add(uint64_t address, uint32_t size, const char *symbol)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    /* What it overlaps is gone, though that record may have been lost. */
    for (GTreeNode *node = NULL; size &&
                                 (node = address_tree_floor(programs(), address + size - 1)) &&
                                 (uintptr_t)g_tree_node_key(node) >= address;)
        g_tree_remove(programs(), g_tree_node_key(node));
    if (!g_tree_lookup(programs(), GSIZE_TO_POINTER(address)) &&
        g_tree_nnodes(programs()) < MAX_PROGRAMS)
        g_tree_insert(programs(), GSIZE_TO_POINTER(address), program_new(size, symbol));
}

void loaded_programs_remove(uint64_t address)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_tree_remove(programs(), GSIZE_TO_POINTER(address));
}

char *loaded_programs_find(uint64_t address)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    GTreeNode *node = address_tree_floor(programs(), address);
    const struct program *program = node ? g_tree_node_value(node) : NULL;
    return program && address - (uintptr_t)g_tree_node_key(node) < program->size
               ? g_strdup(program->name)
               : NULL;
}
