/* Follows a file in which a JIT logs its code, a perf map or a jitdump, reading only what is new.
 * One thread at a time. */
#pragma once

#include "aggregate/runtime/jit/code_map.h"

struct code_log {
    int fd;
    bool is_jitdump;
    uint64_t position;  /* of the first entry not yet read */
    uint64_t tail_hash; /* of the bytes just before it */
};

/* Adds the new entries to `map`; of a jitdump, those up to `time_ns`. An entry that is only half
 * written waits for the next call. Returns false if it stopped early, to bound its time. Reads. */
bool code_log_read(struct code_log *log, struct code_map *map, int64_t time_ns);
