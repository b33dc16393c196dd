#include "aggregate/store/selection.h"

enum __attribute__((packed)) verdict { VERDICT_UNKNOWN, VERDICT_ACCEPTED, VERDICT_REJECTED };

struct matcher {
    const struct catalog *catalog;
    GHashTable *accepted[LABEL_COUNT]; /* of values as a label set holds them */
    uint8_t *verdicts;                 /* by label set */
};

static GHashTable *stored_values(const struct catalog *catalog, enum label label, GStrv values)
{
    GHashTable *set = g_hash_table_new(NULL, NULL);
    for (; *values; values++) {
        uint32_t stored = 0;
        if (**values)
            stored = label_is_numeric(label) ? (uint32_t)g_ascii_strtoull(*values, NULL, 10) + 1
                                             : catalog_find_string(catalog, *values);
        if (stored || !**values)
            g_hash_table_add(set, GUINT_TO_POINTER(stored));
    }
    return set;
}

static void matcher_init(struct matcher *matcher, const struct catalog *catalog,
                         const struct label_filter *filter)
{
    *matcher = (struct matcher){catalog, .verdicts = g_malloc0(catalog->label_sets.id_limit)};
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if (filter->accepted[label])
            matcher->accepted[label] = stored_values(catalog, label, filter->accepted[label]);
}

static void matcher_clear(struct matcher *matcher)
{
    for (enum label label = 0; label < LABEL_COUNT; label++)
        g_clear_pointer(&matcher->accepted[label], g_hash_table_unref);
    g_free(matcher->verdicts);
}

static enum verdict judge(const struct matcher *matcher, uint32_t labels)
{
    const struct label_set *set = catalog_labels(matcher->catalog, labels);
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if (matcher->accepted[label] &&
            !g_hash_table_contains(matcher->accepted[label], GUINT_TO_POINTER(set->values[label])))
            return VERDICT_REJECTED;
    return VERDICT_ACCEPTED;
}

static bool matches(struct matcher *matcher, uint32_t labels)
{
    if (matcher->verdicts[labels] == VERDICT_UNKNOWN)
        matcher->verdicts[labels] = judge(matcher, labels);
    return matcher->verdicts[labels] == VERDICT_ACCEPTED;
}

/* The IDs of `pairs` count from 1 in the order of the selection's stacks. */
static void add_entry(struct selection *selection, struct intern_table *pairs,
                      const struct window_entry *entry)
{
    struct catalog *catalog = &selection->store->catalog;
    const uint32_t pair[] = {entry->labels, entry->stack};
    bool is_new = false;
    uint32_t id = intern_add(pairs, pair, &is_new);
    if (is_new) {
        struct selected_stack stack = {intern_retain(&catalog->label_sets, entry->labels),
                                       intern_retain(&catalog->stacks, entry->stack), 0};
        g_array_append_val(selection->stacks, stack);
    }
    g_array_index(selection->stacks, struct selected_stack, id - 1).count += entry->count;
}

struct selection *selection_new(struct store *store, struct time_range range,
                                const struct label_filter *filter)
{
    struct selection *selection = g_new(struct selection, 1);
    *selection = (struct selection){
        store, range, .stacks = g_array_new(false, false, sizeof(struct selected_stack))};
    struct intern_table pairs;
    intern_init(&pairs, 2 * sizeof(uint32_t), 0);

    g_mutex_lock(&store->lock);
    struct matcher matcher;
    matcher_init(&matcher, &store->catalog, filter);
    size_t count = 0;
    const struct window *windows = window_ring_select(&store->ring, &selection->covered, &count);
    for (size_t w = 0; w < count; w++)
        for (uint32_t i = 0; i < windows[w].length; i++)
            if (matches(&matcher, windows[w].entries[i].labels))
                add_entry(selection, &pairs, &windows[w].entries[i]);
    store->ring.sealed_ns = MAX(store->ring.sealed_ns, selection->covered.until_ns);
    selection->oldest_ns = store->ring.oldest_ns;
    g_mutex_unlock(&store->lock);

    matcher_clear(&matcher);
    intern_clear(&pairs);
    return selection;
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    struct store *store = selection->store;
    g_mutex_lock(&store->lock);
    for (unsigned i = 0; i < selection->stacks->len; i++) {
        const struct selected_stack *stack =
            &g_array_index(selection->stacks, struct selected_stack, i);
        catalog_release_labels(&store->catalog, stack->labels);
        catalog_release_stack(&store->catalog, stack->stack);
    }
    g_mutex_unlock(&store->lock);
    g_array_unref(selection->stacks);
    g_free(selection);
}
