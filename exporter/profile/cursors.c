#include "exporter/profile/cursors.h"

#include <xxhash.h>

#include "bpf/rule.h"

#define MAX_REPORTED_NAMES 100

/* A filter that nobody has asked for in this long, though others of its name were, is given up. */
#define ABANDONED_NS (300 * SECOND_NS)

/* Each edge of an unread or claimed range is kept in the store, since a window that was merged
 * across it would be sent twice or never. */
struct cursor {
    uint64_t key;
    char *name;
    GArray *unread; /* of struct time_range, in order; the last has no end */
    unsigned claims;
    int64_t asked_ns; /* 0: never */
    GList link;
};

struct cursors {
    GMutex lock;
    struct store *store;
    GHashTable *by_key;
    GQueue by_use; /* the latest first */
    uint64_t evicted;
    int64_t skipped_ns;
};

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

uint64_t cursor_key(const struct query *query)
{
    uint64_t key = hash_text(query->cursor, 0);
    for (enum label label = 0; label < LABEL_COUNT; label++) {
        g_auto(GStrv) values = g_strdupv(query->filter.accepted[label]);
        size_t count = values ? g_strv_length(values) : 0;
        if (count)
            qsort(values, count, sizeof *values, compare_texts);
        for (size_t i = 0; i < count; i++)
            if (!i || !g_str_equal(values[i], values[i - 1]))
                key = hash_text(values[i], key + label);
    }
    for (unsigned i = 0; query->wants_unlisted && i < query->by.count; i++)
        key = hash_mix(key, query->by.labels[i] + 1);
    return key;
}

static struct time_range *unread_at(const struct cursor *cursor, size_t index)
{
    return &g_array_index(cursor->unread, struct time_range, index);
}

static void keep_edges(struct store *store, struct time_range range)
{
    store_keep_edge(store, range.from_ns);
    if (range.until_ns != INT64_MAX)
        store_keep_edge(store, range.until_ns);
}

static void release_edges(struct store *store, struct time_range range)
{
    store_release_edge(store, range.from_ns);
    if (range.until_ns != INT64_MAX)
        store_release_edge(store, range.until_ns);
}

static void forget(struct cursors *cursors, struct cursor *cursor)
{
    for (unsigned i = 0; i < cursor->unread->len; i++)
        release_edges(cursors->store, *unread_at(cursor, i));
    g_queue_unlink(&cursors->by_use, &cursor->link);
    g_hash_table_remove(cursors->by_key, &cursor->key);
    g_array_unref(cursor->unread);
    g_free(cursor->name);
    g_free(cursor);
}

struct cursors *cursors_new(struct store *store)
{
    struct cursors *cursors = g_new0(struct cursors, 1);
    g_mutex_init(&cursors->lock);
    cursors->store = store;
    cursors->by_key = g_hash_table_new(g_int64_hash, g_int64_equal);
    return cursors;
}

void cursors_free(struct cursors *cursors)
{
    if (!cursors)
        return;
    while (cursors->by_use.head)
        forget(cursors, cursors->by_use.head->data);
    g_hash_table_unref(cursors->by_key);
    g_mutex_clear(&cursors->lock);
    g_free(cursors);
}

static void make_room(struct cursors *cursors)
{
    const GList *stalest = cursors->by_use.length >= MAX_CURSORS ? cursors->by_use.tail : NULL;
    while (stalest && ((struct cursor *)stalest->data)->claims)
        stalest = stalest->prev;
    if (stalest) {
        forget(cursors, stalest->data);
        cursors->evicted++;
    }
}

static struct cursor *use(struct cursors *cursors, const struct query *query, int64_t start_ns)
{
    uint64_t key = cursor_key(query);
    struct cursor *cursor = g_hash_table_lookup(cursors->by_key, &key);
    if (cursor) {
        g_queue_unlink(&cursors->by_use, &cursor->link);
    } else {
        make_room(cursors);
        struct time_range all = {start_ns, INT64_MAX};
        cursor = g_new(struct cursor, 1);
        *cursor = (struct cursor){key, g_strdup(query->cursor),
                                  g_array_new(false, false, sizeof all), .link.data = cursor};
        g_array_append_val(cursor->unread, all);
        keep_edges(cursors->store, all);
        g_hash_table_insert(cursors->by_key, &cursor->key, cursor);
    }
    g_queue_push_head_link(&cursors->by_use, &cursor->link);
    return cursor;
}

/* Takes what comes before `until_ns` out of an unread range, with its edges. */
static struct time_range take(struct cursors *cursors, struct cursor *cursor, unsigned index,
                              int64_t until_ns)
{
    struct time_range *range = unread_at(cursor, index);
    struct time_range taken = {range->from_ns, CLAMP(until_ns, range->from_ns, range->until_ns)};
    if (taken.until_ns == range->until_ns) {
        g_array_remove_index(cursor->unread, index);
    } else {
        keep_edges(cursors->store, (struct time_range){taken.until_ns, taken.until_ns});
        range->from_ns = taken.until_ns;
    }
    return taken;
}

static int64_t skip_expired(struct cursors *cursors, struct cursor *cursor, int64_t oldest_ns)
{
    int64_t skipped_ns = 0;
    while (unread_at(cursor, 0)->from_ns < oldest_ns) {
        struct time_range expired = take(cursors, cursor, 0, oldest_ns);
        release_edges(cursors->store, expired);
        skipped_ns += expired.until_ns - expired.from_ns;
    }
    cursors->skipped_ns += skipped_ns;
    return skipped_ns;
}

struct claim cursors_claim(struct cursors *cursors, const struct query *query, int64_t now)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cursors->lock);
    int64_t oldest_ns = store_oldest_ns(cursors->store);
    int64_t first_ns = query->seconds_ns ? query->seconds_ns : DEFAULT_DURATION_NS;
    struct cursor *cursor = use(cursors, query, MAX(now - first_ns, oldest_ns));
    cursor->asked_ns = now;
    cursor->claims++;

    struct claim claim = {cursors, cursor, .skipped_ns = skip_expired(cursors, cursor, oldest_ns)};
    struct time_range range = {unread_at(cursor, 0)->from_ns, now};
    if (query->seconds_ns && now - range.from_ns > 2 * query->seconds_ns) {
        range.until_ns = range.from_ns + 2 * query->seconds_ns;
        range.until_ns = store_last_edge(cursors->store, range);
    }
    claim.range = take(cursors, cursor, 0, range.until_ns);
    return claim;
}

static void join_with_next(struct cursors *cursors, struct cursor *cursor, unsigned index)
{
    int64_t edge_ns = unread_at(cursor, index)->until_ns;
    if (edge_ns != unread_at(cursor, index + 1)->from_ns)
        return;
    unread_at(cursor, index + 1)->from_ns = unread_at(cursor, index)->from_ns;
    g_array_remove_index(cursor->unread, index);
    release_edges(cursors->store, (struct time_range){edge_ns, edge_ns});
}

static void give_back(struct cursors *cursors, struct cursor *cursor, struct time_range range)
{
    unsigned index = 0;
    while (unread_at(cursor, index)->from_ns < range.from_ns)
        index++;
    g_array_insert_val(cursor->unread, index, range);
    join_with_next(cursors, cursor, index);
    if (index)
        join_with_next(cursors, cursor, index - 1);
}

void claim_settle(const struct claim *claim, bool was_delivered)
{
    struct cursors *cursors = claim->cursors;
    struct cursor *cursor = claim->cursor;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cursors->lock);
    cursor->claims--;
    if (was_delivered || claim->range.from_ns == claim->range.until_ns)
        release_edges(cursors->store, claim->range);
    else
        give_back(cursors, cursor, claim->range);
}

void cursors_begin(struct cursors *cursors, const struct query *query, int64_t from_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cursors->lock);
    struct cursor *cursor = use(cursors, query, from_ns);
    release_edges(cursors->store, take(cursors, cursor, cursor->unread->len - 1, from_ns));
}

struct cursor_progress cursors_progress(struct cursors *cursors, uint64_t key)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cursors->lock);
    const struct cursor *cursor = g_hash_table_lookup(cursors->by_key, &key);
    if (!cursor)
        return (struct cursor_progress){false, INT64_MIN, INT64_MIN};
    /* A claim may yet come back. */
    return (struct cursor_progress){cursor->asked_ns,
                                    cursor->claims ? INT64_MIN : unread_at(cursor, 0)->from_ns,
                                    unread_at(cursor, cursor->unread->len - 1)->from_ns};
}

/* A name lags by the time since its last reply, plus the worst backlog of its filters. */
static GArray *lags_by_name(const struct cursors *cursors, int64_t now)
{
    GArray *lags = g_array_new(false, true, sizeof(struct cursor_lag));
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    int64_t latest_ns[MAX_REPORTED_NAMES];
    for (const GList *link = cursors->by_use.head; link; link = link->next) {
        const struct cursor *cursor = link->data;
        unsigned place = GPOINTER_TO_UINT(g_hash_table_lookup(places, cursor->name));
        if (!cursor->asked_ns ||
            now - cursor->asked_ns > cursors->store->retention_ns + ABANDONED_NS ||
            (!place && lags->len == MAX_REPORTED_NAMES))
            continue;
        if (!place) {
            place = g_array_set_size(lags, lags->len + 1)->len;
            g_hash_table_insert(places, cursor->name, GUINT_TO_POINTER(place));
            latest_ns[place - 1] = cursor->asked_ns;
        }
        struct cursor_lag *lag = &g_array_index(lags, struct cursor_lag, place - 1);
        g_strlcpy(lag->name, cursor->name, sizeof lag->name);
        int64_t backlog_ns = MAX(cursor->asked_ns - unread_at(cursor, 0)->from_ns, 0);
        if (latest_ns[place - 1] - cursor->asked_ns < ABANDONED_NS)
            lag->lag_ns = MAX(lag->lag_ns, now - latest_ns[place - 1] + backlog_ns);
    }
    return lags;
}

struct cursor_totals cursors_totals(struct cursors *cursors)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cursors->lock);
    return (struct cursor_totals){cursors->by_use.length, cursors->evicted, cursors->skipped_ns,
                                  lags_by_name(cursors, now_ns())};
}
