/* The history: counts of stacks in consecutive windows of time, oldest first. A window without
 * samples is not stored. Not thread-safe: the store's lock guards it. */
#pragma once

#include "aggregate/store/catalog.h"
#include "bpf/clock.h"

#define FINE_HISTORY_NS (900 * SECOND_NS)
#define COARSE_WINDOW_NS (10 * SECOND_NS)

struct time_range {
    int64_t from_ns, until_ns;
};

/* It holds a reference to its labels and its stack. One pair may have several entries. */
struct window_entry {
    uint64_t count : 12, stack : 28, labels : 24;
};

#define MAX_ENTRY_COUNT 4095U

/* A catalog of this size has no IDs too large for an entry. */
#define MAX_CATALOG_BYTES ((size_t)1 << 30)

static inline struct window_entry window_entry_make(uint32_t labels, uint32_t stack, uint32_t count)
{
    return (struct window_entry){count & MAX_ENTRY_COUNT, stack & 0xfffffff, labels & 0xffffff};
}

struct window {
    struct time_range range;
    struct window_entry *entries;
    uint32_t length, capacity;
    bool ends_at_edge; /* it is never merged with those after it */
};

struct window_ring {
    struct catalog *catalog;
    GArray *windows;
    int64_t oldest_ns; /* nothing is known of the time before it */
    int64_t sealed_ns; /* windows before it have been served, and no longer change */
    int64_t coarse_until_ns;
    GArray *holds, *kept_edges; /* of int64_t, in order */
    size_t entry_bytes;
};

void window_ring_init(struct window_ring *ring, struct catalog *catalog, int64_t start_ns);
void window_ring_clear(struct window_ring *ring);

/* Adds to the window that starts at range.from_ns, and takes over the entry's references. If that
 * time is sealed, the entry goes to the first window that is not, so that no reader misses it. */
void window_ring_add(struct window_ring *ring, struct time_range range, struct window_entry entry);

/* No window is merged across a kept edge, and none after a hold expires. These add a time to one of
 * those lists, which may have it already, and take it out once. */
void time_list_add(GArray *list, int64_t time_ns);
void time_list_remove(GArray *list, int64_t time_ns);

/* Keeps a sealed time an edge for good. */
void window_ring_fix_edge(struct window_ring *ring, int64_t time_ns);

/* Drops the windows that end before `expire_ns`, and merges those older than FINE_HISTORY_NS. */
void window_ring_age(struct window_ring *ring, int64_t now, int64_t expire_ns);

/* Drops the oldest window, held or not. False if there is none. */
bool window_ring_drop_oldest(struct window_ring *ring);

/* The latest time in the range, after its start, at which no window is cut; else its end. */
int64_t window_ring_last_edge(const struct window_ring *ring, struct time_range range);

/* The windows that start within `*range`, which is changed to the time that they really cover, and
 * sealed. */
const struct window *window_ring_read(struct window_ring *ring, struct time_range *range,
                                      size_t *count);

size_t window_ring_bytes(const struct window_ring *ring);
