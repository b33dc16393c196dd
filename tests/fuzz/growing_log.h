/* Reads a JIT's log while it grows, as the daemon does. */
#pragma once

#include <unistd.h>

#include "aggregate/runtime/jit/code_log.h"
#include "tests/fuzz/fuzz.h"

static inline void check_ranges(const struct code_map *map)
{
    uint64_t free_from = 0;
    for (GTreeNode *node = g_tree_node_first(map->by_start); node; node = g_tree_node_next(node)) {
        const struct jit_code *code = g_tree_node_value(node);
        g_assert(code->start >= free_from && code->start + code->size > code->start);
        g_assert(*code->name && strlen(code->name) <= MAX_CODE_NAME_BYTES);
        free_from = code->start + code->size;
        g_assert(code_map_find(map, free_from - 1) == code);
    }
}

/* The input's first byte tells how much of the rest is there at the first reading. */
static inline bool read_growing_log(struct cursor input, bool is_jitdump)
{
    size_t share = cursor_byte(&input);
    struct cursor early = cursor_take(&input, cursor_left(&input) * share / UINT8_MAX);
    struct code_log log = {.fd = fuzz_file(early), .is_jitdump = is_jitdump};
    struct code_map map;
    code_map_init(&map);
    code_log_read(&log, &map, 1000);
    g_assert_cmpint(write(log.fd, input.at, cursor_left(&input)), ==, input.end - input.at);
    code_log_read(&log, &map, 2000);
    check_ranges(&map);
    bool has_code = g_tree_nnodes(map.by_start);
    code_map_clear(&map);
    close(log.fd);
    return has_code;
}
