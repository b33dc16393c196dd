/* The executable mappings of a process, as a persistent tree: a fork or a snapshot for a worker
 * takes one reference, and a later change copies only one path. NULL is the empty space.
 * Any thread may read and release a space; a change affects only the caller's own reference. */
#pragma once

#include <stdint.h>

struct mapped_file;

struct mapping {
    uint64_t start, end, file_offset;
    int64_t mapped_ns;        /* a time at which the process had it mapped */
    struct mapped_file *file; /* NULL for anonymous memory */
};

struct address_space;

struct address_space *address_space_ref(struct address_space *space);
void address_space_unref(struct address_space *space);

/* Replaces whatever `mapping` overlaps. Takes over the reference to its file. */
void address_space_map(struct address_space **space, const struct mapping *mapping);

/* Valid as long as the caller's reference to this version. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);

/* The lowest mapping that ends above `address`, or NULL. */
const struct mapping *address_space_next(const struct address_space *space, uint64_t address);
