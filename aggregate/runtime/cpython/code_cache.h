/* The names and line tables that BPF has sent, by code ID. Code is forgotten soon after its process
 * ends or stops running it, and the oldest goes at once when the cache is full; BPF then sends it
 * again if need be. Any thread may call these. */
#pragma once

#include <glib.h>

#include "aggregate/runtime/cpython/line_table.h"
#include "bpf/python_contract.h"

#define MAX_CODE_CACHE_BYTES ((size_t)8 << 20)

/* One GLib atomic box, immutable but for the cache's own fields. */
struct python_code {
    const char *name, *file; /* UTF-8, if perhaps not valid */
    uint64_t identity;       /* of the names and the first line: the same in every process */
    struct line_table lines;

    _Atomic uint64_t recent_lines[4]; /* (position + 1) << 32 | line: callers repeat */
    uint64_t id;
    uint32_t pid;
    unsigned idle_sweeps;
    GList link;
};

struct code_cache;

struct code_cache *code_cache_new(struct python_shared *shared);
void code_cache_free(struct code_cache *cache);

void code_cache_add(struct code_cache *cache, const struct python_code_record *record);

/* A reference, or NULL. */
struct python_code *code_cache_get(struct code_cache *cache, uint64_t id);

/* The line of the instruction at a byte offset, or 0. */
uint32_t python_code_line(struct python_code *code, uint64_t position);

/* Returns the memory still in use. */
size_t code_cache_sweep(struct code_cache *cache);
