#include "exporter/profile/discovery.h"

#include "aggregate/store/census.h"

struct target {
    uint64_t cursor_key;
    int64_t from_ns; /* before this, its samples were those of the unlisted */
    int64_t last_sample_ns;
    int64_t listed_until_ns; /* at least */
};

struct discovery {
    uint64_t key;            /* also that of the cursor of the unlisted */
    int64_t ran_ns;          /* an edge that the store keeps; 0: never */
    GHashTable *targets;     /* by their values */
    struct target *unlisted; /* NULL while all have room */
};

struct discoveries {
    GMutex lock;
    struct store *store;
    struct cursors *cursors;
    GQueue by_use; /* the latest first */
};

static void forget_stalest(struct discoveries *discoveries)
{
    g_autofree struct discovery *discovery = g_queue_pop_tail(&discoveries->by_use);
    store_release_edge(discoveries->store, discovery->ran_ns);
    g_hash_table_unref(discovery->targets);
    g_free(discovery->unlisted);
}

struct discoveries *discoveries_new(struct store *store, struct cursors *cursors)
{
    struct discoveries *discoveries = g_new0(struct discoveries, 1);
    g_mutex_init(&discoveries->lock);
    discoveries->store = store;
    discoveries->cursors = cursors;
    return discoveries;
}

void discoveries_free(struct discoveries *discoveries)
{
    if (!discoveries)
        return;
    while (discoveries->by_use.length)
        forget_stalest(discoveries);
    g_mutex_clear(&discoveries->lock);
    g_free(discoveries);
}

static struct discovery *find(const struct discoveries *discoveries, uint64_t key)
{
    for (const GList *link = discoveries->by_use.head; link; link = link->next)
        if (((struct discovery *)link->data)->key == key)
            return link->data;
    return NULL;
}

static struct discovery *use(struct discoveries *discoveries, uint64_t key)
{
    struct discovery *discovery = find(discoveries, key);
    if (!g_queue_remove(&discoveries->by_use, discovery)) {
        if (discoveries->by_use.length == MAX_DISCOVERIES)
            forget_stalest(discoveries);
        discovery = g_new(struct discovery, 1);
        *discovery = (struct discovery){
            key, .targets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    }
    g_queue_push_head(&discoveries->by_use, discovery);
    return discovery;
}

struct run {
    struct cursors *cursors;
    struct discovery *discovery;
    const struct query *query; /* of the unlisted */
    int64_t now, oldest_ns;
    struct cursor_progress unlisted;
};

/* At the first run nothing is known to be new, so the target's first reply is a cursor's usual. */
static struct target *new_target(const struct run *run, const struct query *query, int64_t from_ns)
{
    if (run->discovery->ran_ns)
        cursors_begin(run->cursors, query, from_ns);
    else
        from_ns = INT64_MIN;
    struct target target = {cursor_key(query), from_ns, 0, run->now + LISTED_FOR_NS};
    return g_memdup2(&target, sizeof target);
}

static struct target *list_group(const struct run *run, const struct census_group *group)
{
    g_auto(GStrv) values = label_values_split(group->values);
    char *accepted[LABEL_COUNT][2] = {0};
    struct query query = *run->query;
    query.wants_unlisted = false;
    for (unsigned i = 0; i < query.by.count; i++) {
        accepted[i][0] = values[i];
        query.filter.accepted[query.by.labels[i]] = accepted[i];
    }
    struct target *target = new_target(
        run, &query,
        MAX(group->sampled.from_ns, run->discovery->unlisted ? run->unlisted.claimed_until_ns : 0));
    g_hash_table_insert(run->discovery->targets, g_strdup(group->values), target);
    return target;
}

static void note_samples(const struct run *run, struct target *target,
                         const struct census_group *group)
{
    target->last_sample_ns = MAX(target->last_sample_ns, group->sampled.until_ns);
    target->listed_until_ns =
        MAX(target->listed_until_ns, MAX(target->last_sample_ns + LISTED_FOR_NS, run->now));
}

static bool lags(const struct run *run, struct cursor_progress progress, int64_t time_ns)
{
    return progress.has_been_read && MAX(progress.unread_from_ns, run->oldest_ns) < time_ns;
}

/* A target stays until its samples have been read, and until the unlisted cannot be given them. */
static gboolean is_finished(void *values G_GNUC_UNUSED, void *data, void *context)
{
    const struct target *target = data;
    const struct run *run = context;
    return target->listed_until_ns < run->now &&
           !lags(run, cursors_progress(run->cursors, target->cursor_key), target->last_sample_ns) &&
           !(run->discovery->unlisted && lags(run, run->unlisted, target->last_sample_ns));
}

static void take_census(struct run *run, const GPtrArray *groups)
{
    struct discovery *discovery = run->discovery;
    for (unsigned i = 0; i < groups->len; i++) {
        const struct census_group *group = groups->pdata[i];
        struct target *target = g_hash_table_lookup(discovery->targets, group->values);
        if (target)
            note_samples(run, target, group);
    }
    g_hash_table_foreach_remove(discovery->targets, is_finished, run);

    for (unsigned i = 0; i < groups->len; i++) {
        const struct census_group *group = groups->pdata[i];
        if (g_hash_table_contains(discovery->targets, group->values))
            continue;
        if (g_hash_table_size(discovery->targets) < MAX_DISCOVERED_TARGETS) {
            note_samples(run, list_group(run, group), group);
            continue;
        }
        if (!discovery->unlisted)
            discovery->unlisted = new_target(run, run->query, discovery->ran_ns);
        note_samples(run, discovery->unlisted, group);
    }
    if (discovery->unlisted && is_finished(NULL, discovery->unlisted, run))
        g_clear_pointer(&discovery->unlisted, g_free);
}

static struct discovered describe(const struct discovery *discovery)
{
    g_autoptr(GStrvBuilder) groups = g_strv_builder_new();
    g_autoptr(GList) keys =
        g_list_sort(g_hash_table_get_keys(discovery->targets), (GCompareFunc)strcmp);
    for (const GList *key = keys; key; key = key->next)
        g_strv_builder_add(groups, key->data);
    return (struct discovered){g_strv_builder_end(groups), discovery->unlisted};
}

struct discovered discoveries_run(struct discoveries *discoveries, const struct query *query,
                                  int64_t now)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&discoveries->lock);
    struct query unlisted = *query;
    unlisted.wants_unlisted = true;
    struct discovery *discovery = use(discoveries, cursor_key(&unlisted));
    now = MAX(now, discovery->ran_ns);
    struct time_range range = {discovery->ran_ns ? discovery->ran_ns : now - LISTED_FOR_NS, now};
    struct census_options options = {query->filter, query->by, .max_groups = UINT_MAX};
    struct census *census = census_new(discoveries->store, range, &options);
    struct run run = {discoveries->cursors,
                      discovery,
                      &unlisted,
                      now,
                      census->oldest_ns,
                      cursors_progress(discoveries->cursors, discovery->key)};
    take_census(&run, census->groups);
    census_free(census);

    store_keep_edge(discoveries->store, now);
    if (discovery->ran_ns)
        store_release_edge(discoveries->store, discovery->ran_ns);
    discovery->ran_ns = now;
    return describe(discovery);
}

struct unlisted_filter {
    struct label_list by;
    GHashTable *listed_from;  /* int64_t by a group's values; NULL: nothing is unlisted */
    GHashTable *by_label_set; /* the same, or NULL for a set that is not listed */
};

static bool is_unlisted(void *context, const struct catalog *catalog, uint32_t labels,
                        int64_t window_ns)
{
    const struct unlisted_filter *filter = context;
    void *from_ns = NULL;
    if (!filter->listed_from)
        return false;
    if (!g_hash_table_lookup_extended(filter->by_label_set, GUINT_TO_POINTER(labels), NULL,
                                      &from_ns)) {
        g_autofree char *values = label_set_values(catalog, labels, &filter->by);
        from_ns = g_hash_table_lookup(filter->listed_from, values);
        g_hash_table_insert(filter->by_label_set, GUINT_TO_POINTER(labels), from_ns);
    }
    return !from_ns || window_ns < *(int64_t *)from_ns;
}

static void copy_start(void *values, void *target, void *listed_from)
{
    g_hash_table_insert(listed_from, g_strdup(values),
                        g_memdup2(&((struct target *)target)->from_ns, sizeof(int64_t)));
}

/* The claim and the copy are made together, so that no run of discovery comes between them. */
struct claim discoveries_claim_unlisted(struct discoveries *discoveries, const struct query *query,
                                        int64_t now, struct label_filter *filter)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&discoveries->lock);
    const struct discovery *discovery = find(discoveries, cursor_key(query));
    struct unlisted_filter *unlisted = g_new(struct unlisted_filter, 1);
    *unlisted = (struct unlisted_filter){query->by, NULL, g_hash_table_new(NULL, NULL)};
    if (discovery && discovery->unlisted) {
        unlisted->listed_from = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        g_hash_table_foreach(discovery->targets, copy_start, unlisted->listed_from);
    }
    filter->also = is_unlisted;
    filter->context = unlisted;
    return cursors_claim(discoveries->cursors, query, now);
}

void unlisted_filter_free(void *context)
{
    g_autofree struct unlisted_filter *filter = context;
    if (!filter)
        return;
    g_clear_pointer(&filter->listed_from, g_hash_table_unref);
    g_hash_table_unref(filter->by_label_set);
}
