/* Reference-counted values by name, each forgotten after some sweeps without use. Any thread. */
#pragma once

#include <glib.h>

struct aging_table {
    GMutex lock;
    GHashTable *entries;
    GDestroyNotify release;
};

void aging_table_init(struct aging_table *table, GDestroyNotify release);
void aging_table_clear(struct aging_table *table);

/* A reference, taken with `acquire`, or NULL. */
typedef void *aging_acquire_fn(void *value);
void *aging_table_find(struct aging_table *table, const char *key, aging_acquire_fn *acquire);

/* Takes over a reference. */
void aging_table_add(struct aging_table *table, const char *key, void *value);

/* With 0 it forgets everything, used or not. */
void aging_table_sweep(struct aging_table *table, unsigned max_idle_sweeps);
