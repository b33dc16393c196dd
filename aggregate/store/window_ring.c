#include "aggregate/store/window_ring.h"

#include "aggregate/sorted_array.h"

static struct window *window_at(const struct window_ring *ring, size_t index)
{
    return &g_array_index(ring->windows, struct window, index);
}

static void release_entry(struct window_ring *ring, const struct window_entry *entry)
{
    catalog_release_labels(ring->catalog, entry->labels);
    catalog_release_stack(ring->catalog, entry->stack);
}

static void set_capacity(struct window_ring *ring, struct window *window, uint32_t capacity)
{
    ring->entry_bytes += ((size_t)capacity - window->capacity) * sizeof *window->entries;
    window->entries = g_renew(struct window_entry, window->entries, capacity);
    window->capacity = capacity;
}

void window_ring_init(struct window_ring *ring, struct catalog *catalog, int64_t start_ns)
{
    *ring = (struct window_ring){
        .catalog = catalog,
        .windows = g_array_new(false, false, sizeof(struct window)),
        .oldest_ns = start_ns,
        .sealed_ns = start_ns,
        .kept_edges = g_array_new(false, false, sizeof(int64_t)),
        .holds = g_array_new(false, false, sizeof(int64_t)),
    };
}

void window_ring_clear(struct window_ring *ring)
{
    while (window_ring_drop_oldest(ring))
        continue;
    g_array_unref(ring->windows);
    g_array_unref(ring->holds);
    g_array_unref(ring->kept_edges);
}

static bool starts_before(const void *window, uint64_t time_ns)
{
    return ((const struct window *)window)->range.from_ns < (int64_t)time_ns;
}

static size_t first_from(const struct window_ring *ring, int64_t time_ns)
{
    return count_leading(ring->windows, starts_before, (uint64_t)time_ns);
}

void window_ring_add(struct window_ring *ring, struct time_range range, struct window_entry entry)
{
    range.from_ns = MAX(range.from_ns, MAX(ring->sealed_ns, ring->oldest_ns));
    size_t index = first_from(ring, range.from_ns + 1);
    struct window *window = index ? window_at(ring, index - 1) : NULL;
    if (!window || window->range.until_ns <= range.from_ns) {
        if (window) /* it is most likely finished */
            set_capacity(ring, window, window->length);
        struct window fresh = {.range = {range.from_ns, range.from_ns + 1}};
        g_array_insert_val(ring->windows, (unsigned)index, fresh);
        window = window_at(ring, index);
    }
    window->range.until_ns = MAX(window->range.until_ns, range.until_ns);
    if (window->length == window->capacity)
        set_capacity(ring, window, window->capacity + window->capacity / 2 + 32);
    window->entries[window->length++] = entry;
}

static bool is_not_after(const void *time_ns, uint64_t limit_ns)
{
    return *(const int64_t *)time_ns <= (int64_t)limit_ns;
}

void time_list_add(GArray *list, int64_t time_ns)
{
    g_array_insert_val(list, (unsigned)count_leading(list, is_not_after, (uint64_t)time_ns),
                       time_ns);
}

void time_list_remove(GArray *list, int64_t time_ns)
{
    size_t end = count_leading(list, is_not_after, (uint64_t)time_ns);
    g_assert(end && g_array_index(list, int64_t, end - 1) == time_ns);
    g_array_remove_index(list, (unsigned)end - 1);
}

static int64_t time_list_next(GArray *list, int64_t after_ns)
{
    size_t index = count_leading(list, is_not_after, (uint64_t)after_ns);
    return index < list->len ? g_array_index(list, int64_t, index) : INT64_MAX;
}

void window_ring_fix_edge(struct window_ring *ring, int64_t time_ns)
{
    size_t end = first_from(ring, time_ns);
    if (end)
        window_at(ring, end - 1)->ends_at_edge = true;
}

bool window_ring_drop_oldest(struct window_ring *ring)
{
    if (!ring->windows->len)
        return false;
    struct window *window = window_at(ring, 0);
    for (uint32_t i = 0; i < window->length; i++)
        release_entry(ring, &window->entries[i]);
    set_capacity(ring, window, 0);
    ring->oldest_ns = MAX(ring->oldest_ns, window->range.until_ns);
    g_array_remove_index(ring->windows, 0);
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const struct window_entry *a = left;
    const struct window_entry *b = right;
    if (a->labels != b->labels)
        return a->labels < b->labels ? -1 : 1;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

static void coalesce(struct window_ring *ring, struct window *window)
{
    qsort(window->entries, window->length, sizeof *window->entries, compare_entries);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < window->length; i++) {
        const struct window_entry *entry = &window->entries[i];
        uint32_t sum = kept ? (uint32_t)window->entries[kept - 1].count + entry->count : UINT32_MAX;
        if (sum <= MAX_ENTRY_COUNT && !compare_entries(&window->entries[kept - 1], entry)) {
            window->entries[kept - 1].count = sum & MAX_ENTRY_COUNT;
            release_entry(ring, entry);
        } else {
            window->entries[kept++] = *entry;
        }
    }
    window->length = kept;
    set_capacity(ring, window, kept);
}

/* Merges the window at `first` with those after it that start before `until_ns`. */
static void merge_windows(struct window_ring *ring, size_t first, int64_t until_ns)
{
    size_t end = first_from(ring, until_ns);
    struct window *merged = window_at(ring, first);
    for (size_t i = first + 1; i < end; i++) {
        struct window *window = window_at(ring, i);
        set_capacity(ring, merged, merged->length + window->length);
        memcpy(merged->entries + merged->length, window->entries,
               window->length * sizeof *window->entries);
        merged->length += window->length;
        merged->range.until_ns = window->range.until_ns;
        set_capacity(ring, window, 0);
    }
    coalesce(ring, merged);
    g_array_remove_range(ring->windows, (unsigned)first + 1, (unsigned)(end - first - 1));
}

void window_ring_age(struct window_ring *ring, int64_t now, int64_t expire_ns)
{
    expire_ns = MIN(expire_ns, time_list_next(ring->holds, INT64_MIN));
    while (ring->windows->len && window_at(ring, 0)->range.until_ns <= expire_ns)
        window_ring_drop_oldest(ring);
    if (ring->windows->len)
        expire_ns = MIN(expire_ns, window_at(ring, 0)->range.from_ns);
    ring->oldest_ns = MAX(ring->oldest_ns, expire_ns);

    int64_t wall_offset = wall_offset_ns(); /* so that coarse windows start at round times */
    for (size_t i = first_from(ring, ring->coarse_until_ns); i < ring->windows->len; i++) {
        int64_t from = window_at(ring, i)->range.from_ns;
        int64_t until = from + COARSE_WINDOW_NS - (from + wall_offset) % COARSE_WINDOW_NS;
        if (until > now - FINE_HISTORY_NS)
            break;
        until = MIN(until, time_list_next(ring->kept_edges, from));
        for (size_t j = i; j < ring->windows->len && window_at(ring, j)->range.from_ns < until; j++)
            if (window_at(ring, j)->ends_at_edge)
                until = window_at(ring, j)->range.from_ns + 1;
        ring->coarse_until_ns = until;
        merge_windows(ring, i, ring->coarse_until_ns);
    }
}

int64_t window_ring_last_edge(const struct window_ring *ring, struct time_range range)
{
    size_t end = first_from(ring, range.until_ns);
    struct time_range last = end ? window_at(ring, end - 1)->range : range;
    return last.until_ns > range.until_ns && last.from_ns > range.from_ns ? last.from_ns
                                                                          : range.until_ns;
}

const struct window *window_ring_read(struct window_ring *ring, struct time_range *range,
                                      size_t *count)
{
    size_t first = first_from(ring, range->from_ns);
    size_t end = MAX(first, first_from(ring, range->until_ns));
    range->from_ns = MAX(range->from_ns, ring->oldest_ns);
    if (first)
        range->from_ns = MAX(range->from_ns, window_at(ring, first - 1)->range.until_ns);
    if (end)
        range->until_ns = MAX(range->until_ns, window_at(ring, end - 1)->range.until_ns);
    range->until_ns = MAX(range->until_ns, range->from_ns);
    ring->sealed_ns = MAX(ring->sealed_ns, range->until_ns);
    *count = end - first;
    return *count ? window_at(ring, first) : NULL;
}

size_t window_ring_bytes(const struct window_ring *ring)
{
    return ring->entry_bytes + ring->windows->len * sizeof(struct window);
}
