#include "aggregate/process/mapped_file.h"

#include <xxhash.h>

#include "aggregate/process/file_access.h"
#include "bpf/rule.h"

struct file_table {
    GMutex lock;
    GHashTable *files;
};

static guint hash_file(const void *key)
{
    const struct mapped_file *file = key;
    return (guint)hash_mix(hash_mix(file->path_hash, file->inode), file->device ^ file->generation);
}

static gboolean same_file(const void *left, const void *right)
{
    const struct mapped_file *a = left;
    const struct mapped_file *b = right;
    return a->device == b->device && a->inode == b->inode && a->generation == b->generation &&
           a->path_hash == b->path_hash;
}

static void free_file(void *data)
{
    struct mapped_file *file = data;
    binary_unref(file->binary);
    g_free((char *)file->path);
    g_free(file);
}

struct file_table *file_table_new(void)
{
    struct file_table *table = g_new(struct file_table, 1);
    g_mutex_init(&table->lock);
    table->files = g_hash_table_new_full(hash_file, same_file, free_file, NULL);
    return table;
}

void file_table_free(struct file_table *table)
{
    if (!table)
        return;
    g_hash_table_unref(table->files);
    g_mutex_clear(&table->lock);
    g_free(table);
}

/* Shared anonymous memory and huge pages are files to the kernel, but not to anyone else. */
static bool is_anonymous(const struct mapping_report *report)
{
    if (!report->inode)
        return !g_str_equal(report->path, VDSO_PATH);
    return report->path[0] != '/' || g_str_has_prefix(report->path, "/dev/zero") ||
           g_str_has_prefix(report->path, "/anon_hugepage") ||
           g_str_has_prefix(report->path, "/SYSV");
}

struct mapping file_table_mapping(struct file_table *table, uint32_t pid,
                                  const struct mapping_report *report, int64_t time_ns)
{
    static const char deleted[] = " (deleted)";
    struct mapping mapping = {report->start, report->end, 0, time_ns, NULL};
    if (is_anonymous(report))
        return mapping;
    mapping.file_offset = report->file_offset;

    size_t length = strlen(report->path);
    length -= g_str_has_suffix(report->path, deleted) ? sizeof deleted - 1 : 0;
    struct mapped_file key = {.device = report->device,
                              .inode = report->inode,
                              .generation = report->generation,
                              .path_hash = XXH3_64bits(report->path, length)};
    g_mutex_lock(&table->lock);
    struct mapped_file *file = g_hash_table_lookup(table->files, &key);
    if (!file) {
        key.path = g_strndup(report->path, length);
        file = g_memdup2(&key, sizeof key);
        g_hash_table_add(table->files, file);
    }
    mapped_file_ref(file);
    g_mutex_unlock(&table->lock);

    atomic_store_explicit(&file->mapper_pid, pid, memory_order_relaxed);
    atomic_store_explicit(&file->mapper_start, report->start, memory_order_relaxed);
    atomic_store_explicit(&file->mapper_end, report->end, memory_order_relaxed);
    mapping.file = file;
    return mapping;
}

size_t file_table_sweep(struct file_table *table, unsigned max_idle_sweeps)
{
    /* Closing can block, so it waits until the table is unlocked. */
    g_autoptr(GPtrArray) to_close = g_ptr_array_new_with_free_func((GDestroyNotify)binary_unref);
    size_t bytes = 0;
    GHashTableIter iterator;
    void *key = NULL;
    g_mutex_lock(&table->lock);
    for (g_hash_table_iter_init(&iterator, table->files);
         g_hash_table_iter_next(&iterator, &key, NULL);) {
        struct mapped_file *file = key;
        if (!io_lock_try(&file->lock))
            continue;
        bool is_mapped = file->references;
        file->idle_sweeps = file->used ? 0 : file->idle_sweeps + 1;
        file->used = false;
        if (file->binary && (!is_mapped || file->idle_sweeps >= max_idle_sweeps))
            g_ptr_array_add(to_close, g_steal_pointer(&file->binary));
        bytes += sizeof *file + (file->binary ? file->binary->table_bytes : 0);
        io_lock_release(&file->lock);
        if (!is_mapped)
            g_hash_table_iter_remove(&iterator);
    }
    g_mutex_unlock(&table->lock);
    return bytes;
}

void mapped_file_ref(struct mapped_file *file)
{
    if (file)
        file->references++;
}

void mapped_file_unref(struct mapped_file *file)
{
    if (file)
        file->references--;
}

void mapped_file_close(struct mapped_file *file)
{
    if (!io_lock_try(&file->lock))
        return;
    g_clear_pointer(&file->binary, binary_unref);
    io_lock_release(&file->lock);
}

static bool binary_serves(struct mapped_file *file, const struct mapping *mapping)
{
    if (!file->binary || mapping->mapped_ns < file->valid_from_ns)
        return false;
    if (mapping->mapped_ns <= file->valid_until_ns)
        return true;
    int64_t now = now_ns();
    if (!binary_is_unchanged(file->binary))
        return false;
    file->valid_until_ns = now;
    return true;
}

static bool reopen(struct mapped_file *file, const struct mapping *mapping,
                   const struct lineage *lineage)
{
    int64_t now = now_ns();
    int64_t valid_from = 0;
    int fd = file_access_open(mapping, lineage, &valid_from);
    if (fd < 0)
        return false;
    struct binary *opened = binary_open(fd);
    if (file->binary && file->binary->header_hash == opened->header_hash &&
        binary_is_unchanged(file->binary)) {
        binary_unref(opened);
        file->valid_from_ns = MIN(file->valid_from_ns, valid_from);
    } else {
        binary_unref(file->binary);
        file->binary = opened;
        file->valid_from_ns = valid_from;
    }
    file->valid_until_ns = now;
    return true;
}

struct binary *mapping_binary(const struct mapping *mapping, const struct lineage *lineage)
{
    struct mapped_file *file = mapping->file;
    if (!file || !io_lock_acquire(&file->lock))
        return NULL;
    file->used = true;
    bool found = binary_serves(file, mapping) || reopen(file, mapping, lineage);
    struct binary *binary = found ? binary_ref(file->binary) : NULL;
    io_lock_release(&file->lock);
    return binary;
}
