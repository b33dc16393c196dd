#include "aggregate/store/store.h"

#include "bpf/contract.h"

struct store *store_new(int64_t start_ns, int64_t retention_ns)
{
    struct store *store = g_new0(struct store, 1);
    g_mutex_init(&store->reading);
    g_mutex_init(&store->lock);
    catalog_init(&store->catalog);
    window_ring_init(&store->ring, &store->catalog, start_ns);
    store->retention_ns = retention_ns;
    store->limits = STORE_UNLIMITED;
    return store;
}

void store_free(struct store *store)
{
    if (!store)
        return;
    window_ring_clear(&store->ring);
    catalog_clear(&store->catalog);
    g_mutex_clear(&store->lock);
    g_mutex_clear(&store->reading);
    g_free(store);
}

static void shed(struct store *store)
{
    while ((catalog_bytes(&store->catalog, false) > MIN(store->limits.catalog, MAX_CATALOG_BYTES) ||
            window_ring_bytes(&store->ring) > store->limits.windows) &&
           window_ring_drop_oldest(&store->ring))
        store->windows_shed++;
}

static uint32_t add_frame(struct store *store, const struct store_sample *sample, size_t index)
{
    struct frame_key key = sample->frames[index];
    uint32_t id = intern_find(&store->catalog.frames, &key);
    if (id)
        return intern_retain(&store->catalog.frames, id);

    struct frame_name name;
    memset(&name, 0, offsetof(struct frame_name, lines.lines));
    g_mutex_unlock(&store->lock);
    sample->name_frame(sample->context, index, &key, &name);
    g_mutex_lock(&store->lock);
    id = catalog_add_frame(&store->catalog, key, &name);
    source_lines_clear(&name.lines);
    return id;
}

void store_add(struct store *store, const struct store_sample *sample)
{
    struct catalog *catalog = &store->catalog;
    uint32_t frames[MAX_STACK_DEPTH];
    size_t depth = sample->depth;
    g_assert(depth && depth <= MAX_STACK_DEPTH);
    g_mutex_lock(&store->lock);
    intern_find_all(&catalog->frames, sample->frames, depth, frames);
    for (size_t i = 0; i < depth; i++)
        intern_retain(&catalog->frames, frames[i]);
    for (size_t i = 0; i < depth; i++)
        frames[i] = frames[i] ? frames[i] : add_frame(store, sample, i);
    for (uint32_t left = sample->count, count = 0; left; left -= count) {
        count = MIN(left, MAX_ENTRY_COUNT);
        window_ring_add(&store->ring, sample->window,
                        window_entry_make(catalog_add_labels(catalog, sample->labels),
                                          catalog_add_stack(catalog, frames, depth), count));
    }
    uint64_t by_source[SOURCE_MARKER + 1] = {0};
    for (size_t i = 0; i < depth; i++) {
        by_source[catalog_frame(catalog, frames[i])->source] += sample->count;
        catalog_release_frame(catalog, frames[i]);
    }
    shed(store);
    g_mutex_unlock(&store->lock);
    for (int source = 0; source < SOURCE_COUNT; source++)
        store->frames_by_source[source] += by_source[source];
}

void store_set_lines(struct store *store, struct frame_key key, const struct source_lines *lines)
{
    g_autoptr(GMutexLocker) reading = g_mutex_locker_new(&store->reading);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    uint32_t id = intern_find(&store->catalog.frames, &key);
    if (id)
        catalog_set_lines(&store->catalog, id, lines);
}

static void edit_list(struct store *store, void (*edit)(GArray *list, int64_t time_ns),
                      GArray *list, int64_t time_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    edit(list, time_ns);
}

void store_hold(struct store *store, int64_t time_ns)
{
    store_keep_edge(store, time_ns);
    edit_list(store, time_list_add, store->ring.holds, time_ns);
}

void store_release(struct store *store, int64_t time_ns)
{
    store_release_edge(store, time_ns);
    edit_list(store, time_list_remove, store->ring.holds, time_ns);
}

void store_keep_edge(struct store *store, int64_t time_ns)
{
    edit_list(store, time_list_add, store->ring.kept_edges, time_ns);
}

void store_release_edge(struct store *store, int64_t time_ns)
{
    edit_list(store, time_list_remove, store->ring.kept_edges, time_ns);
}

int64_t store_oldest_ns(struct store *store)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    return store->ring.oldest_ns;
}

int64_t store_last_edge(struct store *store, struct time_range range)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    return window_ring_last_edge(&store->ring, range);
}

struct store_bytes store_bytes(struct store *store)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    return (struct store_bytes){catalog_bytes(&store->catalog, true),
                                window_ring_bytes(&store->ring)};
}

struct store_status store_maintain(struct store *store, int64_t now, struct store_limits limits)
{
    g_mutex_lock(&store->lock);
    store->limits = limits;
    window_ring_age(&store->ring, now, now - store->retention_ns);
    shed(store);
    struct store_status status = {store->ring.oldest_ns, .windows_shed = store->windows_shed};
    g_mutex_unlock(&store->lock);
    status.bytes = store_bytes(store);
    return status;
}
