/* The catalog and the window ring under one lock. Workers add samples; requests read them.
 * Any thread may call these. The lock is never held during I/O, and the collector never takes it.
 */
#pragma once

#include "aggregate/store/window_ring.h"

/* The oldest windows are shed as soon as either is passed. */
struct store_limits {
    size_t catalog, windows;
};

#define STORE_UNLIMITED ((struct store_limits){SIZE_MAX, SIZE_MAX})

struct store {
    GMutex reading; /* held, before the lock, for as long as a selection lives */
    GMutex lock;
    struct catalog catalog;
    struct window_ring ring;
    int64_t retention_ns;
    struct store_limits limits;
    uint64_t windows_shed;
    _Atomic uint64_t frames_by_source[SOURCE_COUNT]; /* of all samples; needs no lock */
};

struct store *store_new(int64_t start_ns, int64_t retention_ns);
void store_free(struct store *store);

/* Names the frame at `index`, which the store has not seen. It is called without the lock. It may
 * change the key, to keep a makeshift name from being found again. */
typedef void store_namer_fn(void *context, size_t index, struct frame_key *key,
                            struct frame_name *name);

struct store_sample {
    struct time_range window;
    uint32_t count;
    struct label_value labels[LABEL_COUNT];
    const struct frame_key *frames; /* leaf first; 1 to MAX_STACK_DEPTH */
    size_t depth;
    store_namer_fn *name_frame;
    void *context;
};

void store_add(struct store *store, const struct store_sample *sample);

/* As catalog_set_lines(), if the frame is still there. It waits for any selection. */
void store_set_lines(struct store *store, struct frame_key key, const struct source_lines *lines);

/* Keeps the history from `time_ns` on, with an edge there, for a request that waits. */
void store_hold(struct store *store, int64_t time_ns);
void store_release(struct store *store, int64_t time_ns);

/* Keeps windows from being merged across `time_ns`. Each call needs its own release. */
void store_keep_edge(struct store *store, int64_t time_ns);
void store_release_edge(struct store *store, int64_t time_ns);

int64_t store_oldest_ns(struct store *store);

/* As window_ring_last_edge(). */
int64_t store_last_edge(struct store *store, struct time_range range);

struct store_bytes {
    size_t catalog_held; /* with the room that it keeps for reuse */
    size_t windows;
};

struct store_bytes store_bytes(struct store *store);

struct store_status {
    int64_t oldest_ns;
    struct store_bytes bytes;
    uint64_t windows_shed; /* ever */
};

/* Ages the history, and sets its limits. */
struct store_status store_maintain(struct store *store, int64_t now, struct store_limits limits);
