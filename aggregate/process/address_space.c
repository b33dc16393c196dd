#include "aggregate/process/address_space.h"

#include <glib.h>
#include <stdatomic.h>

#include "aggregate/process/mapped_file.h"
#include "bpf/rule.h"

/* A treap: ordered by start, and a heap by a priority that no target can foresee. */
struct address_space {
    atomic_uint references;
    uint32_t priority;
    struct address_space *lower, *higher;
    struct mapping mapping;
};

struct address_space *address_space_ref(struct address_space *space)
{
    if (space)
        space->references++;
    return space;
}

void address_space_unref(struct address_space *space)
{
    if (!space || --space->references)
        return;
    address_space_unref(space->lower);
    address_space_unref(space->higher);
    mapped_file_unref(space->mapping.file);
    g_free(space);
}

static struct address_space *new_node(const struct mapping *mapping)
{
    struct address_space *node = g_new(struct address_space, 1);
    uint64_t noise = hash_mix(hash_mix((uintptr_t)node, mapping->start), mapping->end);
    *node = (struct address_space){1, (uint32_t)noise, NULL, NULL, *mapping};
    return node;
}

/* Trades a reference for a node that nobody else sees. */
static struct address_space *own(struct address_space *node)
{
    if (node->references == 1)
        return node;
    struct address_space *copy = new_node(&node->mapping);
    mapped_file_ref(copy->mapping.file);
    copy->priority = node->priority;
    copy->lower = address_space_ref(node->lower);
    copy->higher = address_space_ref(node->higher);
    address_space_unref(node);
    return copy;
}

static struct address_space *join(struct address_space *lower, struct address_space *higher)
{
    if (!lower || !higher)
        return lower ? lower : higher;
    if (lower->priority > higher->priority) {
        lower = own(lower);
        lower->higher = join(lower->higher, higher);
        return lower;
    }
    higher = own(higher);
    higher->lower = join(lower, higher->lower);
    return higher;
}

/* Parts what is below `address` from the rest, cutting a mapping that lies across it. */
static void split(struct address_space *node, uint64_t address, struct address_space **lower,
                  struct address_space **higher)
{
    if (!node) {
        *lower = *higher = NULL;
        return;
    }
    node = own(node);
    if (node->mapping.start >= address) {
        split(node->lower, address, lower, &node->lower);
        *higher = node;
        return;
    }
    split(node->higher, address, &node->higher, higher);
    *lower = node;
    if (node->mapping.end > address) {
        struct mapping rest = node->mapping;
        rest.file_offset += address - rest.start;
        rest.start = node->mapping.end = address;
        mapped_file_ref(rest.file);
        *higher = join(new_node(&rest), *higher);
    }
}

void address_space_map(struct address_space **space, const struct mapping *mapping)
{
    struct address_space *lower = NULL;
    struct address_space *replaced = NULL;
    struct address_space *higher = NULL;
    split(*space, mapping->start, &lower, &higher);
    split(higher, mapping->end, &replaced, &higher);
    address_space_unref(replaced);
    *space = join(join(lower, new_node(mapping)), higher);
}

const struct mapping *address_space_next(const struct address_space *space, uint64_t address)
{
    const struct mapping *next = NULL;
    while (space) {
        bool ends_above = space->mapping.end > address;
        next = ends_above ? &space->mapping : next;
        if (ends_above && space->mapping.start <= address)
            break;
        space = ends_above ? space->lower : space->higher;
    }
    return next;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    const struct mapping *mapping = address_space_next(space, address);
    return mapping && mapping->start <= address ? mapping : NULL;
}
