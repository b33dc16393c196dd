/* How --memory.limit is shared out. What is fixed comes off first. A quarter of the rest is kept
 * for what comes and goes: the queue and replies. Caches and the history share the remainder. */
#pragma once

#include "aggregate/store/store.h"

struct memory_use {
    size_t limit;
    size_t kernel; /* BPF maps and perf buffers */
    size_t caches; /* which can be read again */
    size_t other;  /* resident, but in none of the parts: processes, connections, fragmentation */
    struct store_bytes store;
};

struct memory_plan {
    size_t queue; /* beyond it hand-overs lose their stacks, and a quarter further on samples are
                     lost */
    size_t replies;
    struct store_limits store;
    bool is_tight; /* nearly all is in use */
    bool sheds_caches;
};

struct memory_plan memory_plan_make(const struct memory_use *use);

/* What `other` is, given the resident size and the bytes in the queue and in replies. */
size_t memory_plan_other(const struct memory_use *use, size_t resident, size_t passing);

/* The least limit that leaves room to work in. */
size_t memory_plan_least_limit(size_t kernel);
