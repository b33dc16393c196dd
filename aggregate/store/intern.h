/* A set of fixed-size keys, each with a small dense ID, a reference count and a value. All of the
 * store's tables are these; an entry costs 12 bytes beyond its key and value. 0 is no ID, and may
 * be referenced and released freely. Not thread-safe; pointers last until the next insertion. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct intern_table {
    size_t key_size, record_size;
    uint8_t *records;
    uint32_t *buckets;
    uint32_t capacity; /* of both; a power of two */
    uint32_t id_limit; /* all IDs are below it */
    uint32_t count;
    uint32_t free_ids;
    uint64_t seed;
};

struct intern_header {
    uint32_t next, references;
};

/* The value follows the key, so `key_size` must keep it aligned, and be a multiple of 4. */
void intern_init(struct intern_table *table, size_t key_size, size_t value_size);
void intern_clear(struct intern_table *table);

/* Takes no reference. */
uint32_t intern_find(const struct intern_table *table, const void *key);

/* The same for an array of keys. It overlaps their cache misses, which are most of the cost. */
void intern_find_all(const struct intern_table *table, const void *keys, size_t count,
                     uint32_t *ids);

/* Takes a reference. A new entry's value is zeroed. */
uint32_t intern_add(struct intern_table *table, const void *key, bool *is_new);

/* True if that was the last reference. The entry can then still be read until the next insertion,
 * so that the caller can release what it refers to. */
bool intern_release(struct intern_table *table, uint32_t id);

static inline struct intern_header *intern_header(const struct intern_table *table, uint32_t id)
{
    return (struct intern_header *)(table->records + id * table->record_size);
}

static inline uint32_t intern_retain(struct intern_table *table, uint32_t id)
{
    if (id)
        intern_header(table, id)->references++;
    return id;
}

static inline const void *intern_key(const struct intern_table *table, uint32_t id)
{
    return intern_header(table, id) + 1;
}

static inline void *intern_value(const struct intern_table *table, uint32_t id)
{
    return (uint8_t *)(intern_header(table, id) + 1) + table->key_size;
}

/* Entries that are free are reused before the table grows, but stay resident. */
static inline size_t intern_bytes(const struct intern_table *table, bool counts_free)
{
    return (counts_free ? table->id_limit : table->count) * table->record_size +
           table->capacity * sizeof *table->buckets;
}
