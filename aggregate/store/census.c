#include "aggregate/store/census.h"

struct count {
    const struct census_options *options;
    struct census *census;
    struct label_matcher matcher;
    GHashTable *by_values;
    GPtrArray *by_place; /* the group of each label set that matched */
};

static void free_group(void *data)
{
    struct census_group *group = data;
    g_free(group->values);
    g_free(group->steps);
    g_free(group);
}

static struct census_group *find_group(struct count *count, uint32_t place)
{
    while (count->by_place->len < place) {
        uint32_t labels = g_array_index(count->matcher.matched, uint32_t, count->by_place->len);
        g_autofree char *values =
            label_set_values(count->matcher.catalog, labels, &count->options->by);
        struct census_group *group = g_hash_table_lookup(count->by_values, values);
        if (!group) {
            group = g_new0(struct census_group, 1);
            group->values = g_steal_pointer(&values);
            g_hash_table_insert(count->by_values, group->values, group);
            g_ptr_array_add(count->census->groups, group);
        }
        g_ptr_array_add(count->by_place, group);
    }
    return count->by_place->pdata[place - 1];
}

/* The first pass finds the groups. The second, once some have been given steps, fills those. */
static void count_window(struct count *count, const struct window *window, uint64_t *other_steps)
{
    int64_t step_ns = count->options->step_ns;
    int64_t step = step_ns ? (window->range.from_ns - count->census->first_step_ns) / step_ns : 0;
    for (uint32_t i = 0; i < window->length; i++) {
        const struct window_entry *entry = &window->entries[i];
        uint32_t place = label_matcher_test(&count->matcher, entry->labels, window->range.from_ns);
        if (!place)
            continue;
        struct census_group *group = find_group(count, place);
        if (other_steps) {
            (group->steps ? group->steps : other_steps)[step] += entry->count;
            continue;
        }
        if (!group->count)
            group->sampled.from_ns = window->range.from_ns;
        group->sampled.until_ns = window->range.until_ns;
        group->count += entry->count;
    }
}

static int heaviest_first(const void *left, const void *right)
{
    const struct census_group *a = *(const struct census_group *const *)left;
    const struct census_group *b = *(const struct census_group *const *)right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->values, b->values);
}

static void count_steps(struct count *count, const struct window *windows, size_t window_count)
{
    GPtrArray *groups = count->census->groups;
    size_t step_count = count->census->step_count;
    unsigned kept = MIN(groups->len, count->options->max_groups);
    struct census_group *other = g_new0(struct census_group, 1);
    other->steps = g_new0(uint64_t, step_count);
    for (unsigned i = 0; i < groups->len; i++) {
        struct census_group *group = groups->pdata[i];
        if (i < kept)
            group->steps = g_new0(uint64_t, step_count);
        else
            other->count += group->count;
    }
    for (size_t i = 0; i < window_count; i++)
        count_window(count, &windows[i], other->steps);
    g_ptr_array_set_size(groups, (int)kept);
    if (other->count)
        g_ptr_array_add(groups, other);
    else
        free_group(other);
}

static void lay_out_steps(struct census *census, int64_t step_ns)
{
    struct time_range covered = census->covered;
    census->first_step_ns = covered.from_ns;
    census->step_count = 1;
    if (!step_ns)
        return;
    census->first_step_ns -= (covered.from_ns + wall_offset_ns()) % step_ns;
    census->step_count += (size_t)(MAX(covered.until_ns - 1 - census->first_step_ns, 0) / step_ns);
}

struct census *census_new(struct store *store, struct time_range range,
                          const struct census_options *options)
{
    struct census *census = g_new(struct census, 1);
    *census = (struct census){range, .groups = g_ptr_array_new_with_free_func(free_group)};
    g_autoptr(GHashTable) by_values = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) by_place = g_ptr_array_new();
    struct count count = {options, census, .by_values = by_values, .by_place = by_place};
    size_t window_count = 0;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    label_matcher_init(&count.matcher, &store->catalog, &options->filter);
    const struct window *windows = window_ring_read(&store->ring, &census->covered, &window_count);
    census->oldest_ns = store->ring.oldest_ns;
    if (options->fixes_edges) {
        window_ring_fix_edge(&store->ring, census->covered.from_ns);
        window_ring_fix_edge(&store->ring, census->covered.until_ns);
    }
    lay_out_steps(census, options->step_ns);
    for (size_t i = 0; i < window_count; i++)
        count_window(&count, &windows[i], NULL);
    g_ptr_array_sort(census->groups, heaviest_first);
    count_steps(&count, windows, window_count);
    label_matcher_clear(&count.matcher);
    return census;
}

void census_free(struct census *census)
{
    if (census)
        g_ptr_array_unref(census->groups);
    g_free(census);
}
