/* The names that a JIT has given to ranges of one process's memory. A new range replaces those that
 * it overlaps. Past the limit, the older half of what no sample has met is forgotten.
 * One thread at a time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_CODE_MAP_BYTES ((size_t)16 << 20)
#define MAX_CODE_NAME_BYTES 1024

/* One GLib atomic box. */
struct jit_code {
    uint64_t start, size;
    uint64_t serial;
    uint64_t name_hash;
    bool was_sampled;
    char name[];
};

struct code_map {
    GTree *by_start;
    uint64_t next_serial;
    size_t bytes;
};

void code_map_init(struct code_map *map);
void code_map_clear(struct code_map *map);

void code_map_add(struct code_map *map, uint64_t start, uint64_t size, const char *name,
                  size_t name_length);

/* Borrowed, or NULL. */
struct jit_code *code_map_find(const struct code_map *map, uint64_t address);
