#include "aggregate/store/intern.h"

#include <glib.h>
#include <xxhash.h>

static uint32_t *bucket_of(const struct intern_table *table, const void *key)
{
    uint64_t hash = XXH3_64bits_withSeed(key, table->key_size, table->seed);
    return &table->buckets[hash & (table->capacity - 1)];
}

static void link_entry(struct intern_table *table, uint32_t *bucket, uint32_t id)
{
    intern_header(table, id)->next = *bucket;
    *bucket = id;
}

/* Only a table without free IDs grows, so every entry is live. */
static void resize(struct intern_table *table, uint32_t capacity)
{
    table->capacity = capacity;
    table->records = g_realloc_n(table->records, capacity, table->record_size);
    g_free(table->buckets);
    table->buckets = g_new0(uint32_t, capacity);
    for (uint32_t id = 1; id < table->id_limit; id++)
        link_entry(table, bucket_of(table, intern_key(table, id)), id);
}

void intern_init(struct intern_table *table, size_t key_size, size_t value_size)
{
    *table = (struct intern_table){
        .key_size = key_size,
        .record_size = sizeof(struct intern_header) + key_size + value_size,
        .id_limit = 1,
        .seed = g_random_int(), /* targets choose some keys, but cannot make them collide */
    };
    resize(table, 64);
}

void intern_clear(struct intern_table *table)
{
    g_free(table->records);
    g_free(table->buckets);
    *table = (struct intern_table){0};
}

/* Keys are a few words long, and most that differ do so in the first. */
static bool has_key(const struct intern_table *table, uint32_t id, const void *key)
{
    const uint8_t *held = intern_key(table, id);
    for (size_t at = 0; at < table->key_size; at += sizeof(uint32_t))
        if (memcmp(held + at, (const uint8_t *)key + at, sizeof(uint32_t)) != 0)
            return false;
    return true;
}

static uint32_t search(const struct intern_table *table, uint32_t id, const void *key)
{
    while (id && !has_key(table, id, key))
        id = intern_header(table, id)->next;
    return id;
}

uint32_t intern_find(const struct intern_table *table, const void *key)
{
    return search(table, *bucket_of(table, key), key);
}

void intern_find_all(const struct intern_table *table, const void *keys, size_t count,
                     uint32_t *ids)
{
    const uint8_t *bytes = keys;
    for (size_t i = 0; i < count; i++) {
        const uint32_t *bucket = bucket_of(table, bytes + i * table->key_size);
        __builtin_prefetch(bucket);
        ids[i] = (uint32_t)(bucket - table->buckets);
    }
    for (size_t i = 0; i < count; i++) {
        ids[i] = table->buckets[ids[i]];
        __builtin_prefetch(intern_key(table, ids[i]));
    }
    for (size_t i = 0; i < count; i++) {
        if (ids[i] && !has_key(table, ids[i], bytes + i * table->key_size)) {
            ids[i] = intern_header(table, ids[i])->next;
            __builtin_prefetch(intern_key(table, ids[i]));
        }
    }
    for (size_t i = 0; i < count; i++)
        ids[i] = search(table, ids[i], bytes + i * table->key_size);
}

uint32_t intern_add(struct intern_table *table, const void *key, bool *is_new)
{
    if (!table->free_ids && table->id_limit == table->capacity)
        resize(table, table->capacity * 2);
    uint32_t *bucket = bucket_of(table, key);
    uint32_t id = search(table, *bucket, key);
    *is_new = !id;
    if (id)
        return intern_retain(table, id);

    id = table->free_ids ? table->free_ids : table->id_limit++;
    struct intern_header *header = intern_header(table, id);
    if (table->free_ids)
        table->free_ids = header->next;
    memset(header, 0, table->record_size);
    memcpy(header + 1, key, table->key_size);
    link_entry(table, bucket, id);
    table->count++;
    return intern_retain(table, id);
}

bool intern_release(struct intern_table *table, uint32_t id)
{
    struct intern_header *header = intern_header(table, id);
    if (!id || --header->references)
        return false;
    uint32_t *link = bucket_of(table, header + 1);
    while (*link != id)
        link = &intern_header(table, *link)->next;
    *link = header->next;
    header->next = table->free_ids;
    table->free_ids = id;
    table->count--;
    return true;
}
