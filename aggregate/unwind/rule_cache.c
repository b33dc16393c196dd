#include "aggregate/unwind/rule_cache.h"

#include "aggregate/binary/rule_compile.h"
#include "aggregate/store/intern.h"

/* When the dictionary fills, the table is emptied and the other half of the IDs is used, so that a
 * walk that is under way never sees an ID change its meaning. */
#define HALF_DICTIONARY (RULE_DICTIONARY_SIZE / 2)

struct rule_cache {
    GMutex lock;
    struct rule_line *lines;
    uint32_t line_mask;
    struct unwind_rule *rules;
    struct intern_table distinct;
    uint32_t first_id;
    uint32_t evictions;
};

struct rule_cache *rule_cache_new(struct rule_line *lines, uint32_t line_count,
                                  struct unwind_rule *rules)
{
    struct rule_cache *cache = g_new(struct rule_cache, 1);
    *cache = (struct rule_cache){.lines = lines, .line_mask = line_count - 1, .rules = rules};
    g_mutex_init(&cache->lock);
    intern_init(&cache->distinct, sizeof *rules, 0);
    rules[RULE_ID_ANONYMOUS] =
        (struct unwind_rule){.kind = RULE_FRAME_POINTER, .failure = FAILURE_PC_NOT_COVERED};
    return cache;
}

void rule_cache_free(struct rule_cache *cache)
{
    if (!cache)
        return;
    intern_clear(&cache->distinct);
    g_mutex_clear(&cache->lock);
    g_free(cache);
}

static void make_room_for_a_line_of_rules(struct rule_cache *cache)
{
    if (RULE_ID_FIRST_FREE + cache->distinct.id_limit + RULE_LINE_ROWS <= HALF_DICTIONARY)
        return;
    memset(cache->lines, 0, (cache->line_mask + (size_t)1) * sizeof *cache->lines);
    intern_clear(&cache->distinct);
    intern_init(&cache->distinct, sizeof *cache->rules, 0);
    cache->first_id ^= HALF_DICTIONARY;
}

static uint32_t rule_id(struct rule_cache *cache, const struct unwind_rule *rule)
{
    bool is_new = false;
    uint32_t id =
        cache->first_id + RULE_ID_FIRST_FREE + intern_add(&cache->distinct, rule, &is_new);
    if (is_new)
        cache->rules[id] = *rule;
    return id;
}

static struct rule_line *line_at(const struct rule_cache *cache, uint64_t key, uint32_t way)
{
    return &cache->lines[((uint32_t)key + way) & cache->line_mask];
}

/* The line that has this key, or else the one to give to it. */
static struct rule_line *place_for(const struct rule_cache *cache, uint64_t key)
{
    for (uint32_t way = 0; way < RULE_LINE_WAYS; way++)
        if (line_at(cache, key, way)->key == key || !line_at(cache, key, way)->key)
            return line_at(cache, key, way);
    return line_at(cache, key, (uint32_t)(hash_mix(key, cache->evictions) % RULE_LINE_WAYS));
}

static void install(struct rule_cache *cache, uint64_t key, uint32_t shift,
                    const struct rule_span *spans, size_t count)
{
    make_room_for_a_line_of_rules(cache);
    uint32_t overflow = shift == RULE_BLOCK_SHIFT ? RULE_ID_FINER : RULE_ID_HOST;
    struct rule_line line = {.key = key, .checksum = key};
    for (size_t i = 0; i < RULE_LINE_ROWS; i++) {
        uint64_t row = RULE_ROW_UNUSED;
        if (i < count) {
            bool overflows = i + 1 == RULE_LINE_ROWS && count > RULE_LINE_ROWS;
            row = (spans[i].offset - spans[0].offset) << 16 |
                  (overflows ? overflow : rule_id(cache, &spans[i].rule));
        }
        line.rows[i / 2] |= row << i % 2 * 32;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(line.rows); i++)
        line.checksum = hash_mix(line.checksum, line.rows[i]);
    atomic_thread_fence(memory_order_release); /* the rules, then the line that names them */
    struct rule_line *place = place_for(cache, key);
    cache->evictions += place->key != 0;
    *place = line;
}

static uint32_t find(const struct rule_cache *cache, const struct binary *binary, uint64_t offset,
                     uint32_t shift)
{
    uint64_t key = rule_line_key(binary->id, offset, shift);
    return rule_line_find(place_for(cache, key), key, offset, shift);
}

/* Called with the lock, which it lets go of while it reads the file. */
static uint32_t find_or_compile(struct rule_cache *cache, struct binary *binary, uint64_t offset,
                                uint32_t shift)
{
    uint32_t id = find(cache, binary, offset, shift);
    if (id != RULE_ID_MISS)
        return id;

    struct rule_span spans[RULE_LINE_ROWS + 1];
    size_t count = 0;
    uint64_t begin = offset >> shift << shift;
    g_mutex_unlock(&cache->lock);
    if (binary_lock(binary)) {
        count = rule_compile(binary, begin, begin + (1U << shift), spans, G_N_ELEMENTS(spans));
        binary_unlock(binary);
    }
    g_mutex_lock(&cache->lock);
    if (!count)
        return RULE_ID_HOST;
    install(cache, rule_line_key(binary->id, offset, shift), shift, spans, count);
    return find(cache, binary, offset, shift);
}

struct unwind_rule rule_cache_get(struct rule_cache *cache, struct binary *binary, uint64_t offset)
{
    g_mutex_lock(&cache->lock);
    uint32_t id =
        binary ? find_or_compile(cache, binary, offset, RULE_BLOCK_SHIFT) : RULE_ID_ANONYMOUS;
    if (id == RULE_ID_FINER)
        id = find_or_compile(cache, binary, offset, RULE_FINE_BLOCK_SHIFT);
    if (binary && cache->rules[id].kind == RULE_HOST)
        id = find(cache, binary, offset, RULE_EXACT_SHIFT);
    struct unwind_rule rule = cache->rules[id];
    g_mutex_unlock(&cache->lock);
    return rule;
}

void rule_cache_put(struct rule_cache *cache, const struct binary *binary, uint64_t offset,
                    const struct unwind_rule *rule)
{
    g_mutex_lock(&cache->lock);
    install(cache, rule_line_key(binary->id, offset, RULE_EXACT_SHIFT), RULE_EXACT_SHIFT,
            &(struct rule_span){offset, *rule}, 1);
    g_mutex_unlock(&cache->lock);
}
