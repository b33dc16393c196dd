#include "aggregate/runtime/cpython/code_cache.h"

#include <stdatomic.h>
#include <xxhash.h>

#include "aggregate/process/procfs.h"

/* Idle code is first marked as unsent, and freed only once no sample on its way can refer to it. */
#define SWEEPS_UNTIL_UNSENT 60
#define SWEEPS_UNTIL_FREED (SWEEPS_UNTIL_UNSENT + 3)

#define REPLACEMENT_CHARACTER 0xfffd

struct code_cache {
    GMutex lock;
    struct python_shared *shared;
    GHashTable *by_id;
    GQueue by_use; /* the least recent first */
    size_t bytes;
};

struct code_cache *code_cache_new(struct python_shared *shared)
{
    struct code_cache *cache = g_new0(struct code_cache, 1);
    g_mutex_init(&cache->lock);
    cache->shared = shared;
    cache->by_id = g_hash_table_new_full(NULL, NULL, NULL, g_atomic_rc_box_release);
    return cache;
}

void code_cache_free(struct code_cache *cache)
{
    if (!cache)
        return;
    g_hash_table_unref(cache->by_id);
    g_mutex_clear(&cache->lock);
    g_free(cache);
}

/* Python keeps the bytes of a path that is not UTF-8 as lone surrogates. Those become the bytes
 * again: together they may be UTF-8 after all, as under the C locale. */
static void append_text(GString *out, struct cursor text, size_t width)
{
    while (cursor_left(&text) >= width) {
        gunichar character = (gunichar)cursor_unsigned(&text, width);
        if (character >= 0xdc80 && character <= 0xdcff)
            g_string_append_c(out, (char)character);
        else
            g_string_append_unichar(out, character && g_unichar_validate(character)
                                             ? character
                                             : REPLACEMENT_CHARACTER);
    }
}

static struct python_code *decode(const struct python_code_record *record)
{
    struct cursor data = cursor_over(record->data, (size_t)record->name_bytes + record->file_bytes +
                                                       record->class_bytes + record->lines_bytes);
    struct cursor name = cursor_take(&data, record->name_bytes);
    struct cursor file = cursor_take(&data, record->file_bytes);
    g_autofree char *class_name =
        g_strndup((const char *)cursor_take(&data, record->class_bytes).at, record->class_bytes);

    g_autoptr(GString) text = g_string_sized_new(256);
    const char *last_dot = strrchr(class_name, '.'); /* a type written in C names its module too */
    if (*class_name)
        g_string_printf(text, "%s.", last_dot ? last_dot + 1 : class_name);
    append_text(text, name, record->name_width);
    if (!text->len)
        g_string_append(text, "<unnamed>");
    size_t file_start = g_string_append_c(text, 0)->len;
    append_text(text, file, record->file_width);
    size_t text_size = text->len + 1;

    struct python_code *code =
        g_atomic_rc_box_alloc(sizeof *code + text_size + record->lines_bytes);
    char *strings = memcpy(code + 1, text->str, text_size);
    *code = (struct python_code){
        .name = strings,
        .file = strings + file_start,
        .identity = XXH3_64bits_withSeed(strings, text_size, (uint32_t)record->first_line),
        .lines = {record->minor, record->first_line,
                  cursor_over(memcpy(strings + text_size, data.at, record->lines_bytes),
                              record->lines_bytes),
                  record->lines_bytes == PYTHON_MAX_LINES_BYTES},
        .id = record->code_id,
        .pid = record->pid,
        .link.data = code,
    };
    return code;
}

static void mark_unsent(struct code_cache *cache, uint64_t id)
{
    __atomic_compare_exchange_n(&cache->shared->sent[id % PYTHON_SENT_SLOTS], &id, 0, false,
                                __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static void forget(struct code_cache *cache, struct python_code *code)
{
    mark_unsent(cache, code->id);
    cache->bytes -= g_atomic_rc_box_get_size(code);
    g_queue_unlink(&cache->by_use, &code->link);
    g_hash_table_remove(cache->by_id, GSIZE_TO_POINTER(code->id));
}

static struct python_code *use(struct code_cache *cache, uint64_t id)
{
    struct python_code *code = g_hash_table_lookup(cache->by_id, GSIZE_TO_POINTER(id));
    if (code && code->idle_sweeps) { /* the order need be no finer than sweeps */
        code->idle_sweeps = 0;
        g_queue_unlink(&cache->by_use, &code->link);
        g_queue_push_tail_link(&cache->by_use, &code->link);
    }
    return code;
}

void code_cache_add(struct code_cache *cache, const struct python_code_record *record)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    if (use(cache, record->code_id))
        return;
    struct python_code *code = decode(record);
    g_hash_table_insert(cache->by_id, GSIZE_TO_POINTER(code->id), code);
    g_queue_push_tail_link(&cache->by_use, &code->link);
    cache->bytes += g_atomic_rc_box_get_size(code);
    while (cache->bytes > MAX_CODE_CACHE_BYTES)
        forget(cache, cache->by_use.head->data);
}

struct python_code *code_cache_get(struct code_cache *cache, uint64_t id)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    struct python_code *code = use(cache, id);
    if (code)
        return g_atomic_rc_box_acquire(code);
    mark_unsent(cache, id);
    return NULL;
}

uint32_t python_code_line(struct python_code *code, uint64_t position)
{
    _Atomic uint64_t *slot =
        &code->recent_lines[hash_mix(0, position) % G_N_ELEMENTS(code->recent_lines)];
    uint64_t known = atomic_load_explicit(slot, memory_order_relaxed);
    if (position < UINT32_MAX && known >> 32 == position + 1)
        return (uint32_t)known;
    uint32_t line = line_table_find(&code->lines, (int64_t)position);
    if (position < UINT32_MAX)
        atomic_store_explicit(slot, (position + 1) << 32 | line, memory_order_relaxed);
    return line;
}

static bool has_ended(GHashTable *verdicts, uint32_t pid)
{
    void *verdict = NULL;
    if (!g_hash_table_lookup_extended(verdicts, GUINT_TO_POINTER(pid), NULL, &verdict)) {
        verdict = GINT_TO_POINTER(procfs_has_ended(pid));
        g_hash_table_insert(verdicts, GUINT_TO_POINTER(pid), verdict);
    }
    return verdict;
}

size_t code_cache_sweep(struct code_cache *cache)
{
    g_autoptr(GHashTable) verdicts = g_hash_table_new(NULL, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    for (GList *link = cache->by_use.head; link;) {
        struct python_code *code = link->data;
        link = link->next;
        if (++code->idle_sweeps < SWEEPS_UNTIL_UNSENT && has_ended(verdicts, code->pid))
            code->idle_sweeps = SWEEPS_UNTIL_UNSENT;
        if (code->idle_sweeps == SWEEPS_UNTIL_UNSENT)
            mark_unsent(cache, code->id);
        else if (code->idle_sweeps == SWEEPS_UNTIL_FREED)
            forget(cache, code);
    }
    return cache->bytes;
}
