#include "aggregate/aging_table.h"

struct entry {
    void *value;
    GDestroyNotify release;
    unsigned idle_sweeps;
};

static void free_entry(void *data)
{
    struct entry *entry = data;
    entry->release(entry->value);
    g_free(entry);
}

void aging_table_init(struct aging_table *table, GDestroyNotify release)
{
    g_mutex_init(&table->lock);
    table->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_entry);
    table->release = release;
}

void aging_table_clear(struct aging_table *table)
{
    g_hash_table_unref(table->entries);
    g_mutex_clear(&table->lock);
}

void *aging_table_find(struct aging_table *table, const char *key, aging_acquire_fn *acquire)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
    struct entry *entry = g_hash_table_lookup(table->entries, key);
    if (!entry)
        return NULL;
    entry->idle_sweeps = 0;
    return acquire(entry->value);
}

void aging_table_add(struct aging_table *table, const char *key, void *value)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
    struct entry entry = {value, table->release, 0};
    g_hash_table_insert(table->entries, g_strdup(key), g_memdup2(&entry, sizeof entry));
}

static gboolean has_aged(void *key G_GNUC_UNUSED, void *entry, void *max_idle_sweeps)
{
    return ++((struct entry *)entry)->idle_sweeps > GPOINTER_TO_UINT(max_idle_sweeps);
}

void aging_table_sweep(struct aging_table *table, unsigned max_idle_sweeps)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
    g_hash_table_foreach_remove(table->entries, has_aged, GUINT_TO_POINTER(max_idle_sweeps));
}
