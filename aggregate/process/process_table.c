#include "aggregate/process/process_table.h"

#include "aggregate/process/procfs.h"

/* Nothing reports munmap, so a process that keeps mapping new code is read afresh after this many
 * mappings. That is more than the kernel's default limit lets it hold at once. */
#define MAX_MAPPING_CHANGES 65536

struct process_table {
    struct file_table *files;
    GHashTable *by_pid;
    GPtrArray *doubtful; /* may have ended */
    GPtrArray *ended;
    int64_t trusted_from_ns;
};

static GPtrArray *new_process_list(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
}

struct process_table *process_table_new(struct file_table *files)
{
    struct process_table *table = g_new0(struct process_table, 1);
    table->files = files;
    table->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)process_unref);
    table->doubtful = new_process_list();
    table->ended = new_process_list();
    return table;
}

void process_table_free(struct process_table *table)
{
    if (!table)
        return;
    g_hash_table_unref(table->by_pid);
    g_ptr_array_unref(table->doubtful);
    g_ptr_array_unref(table->ended);
    g_free(table);
}

static struct process *find(const struct process_table *table, uint32_t pid)
{
    return g_hash_table_lookup(table->by_pid, GUINT_TO_POINTER(pid));
}

static struct process *put(struct process_table *table, struct process *process)
{
    struct process *replaced = find(table, process_pid(process));
    if (replaced)
        replaced->exited = true;
    g_hash_table_insert(table->by_pid, GUINT_TO_POINTER(process_pid(process)), process);
    return process;
}

static void doubt(struct process_table *table, struct process *process)
{
    if (!process->awaits_reaping)
        g_ptr_array_add(table->doubtful, process_ref(process));
    process->awaits_reaping = true;
}

static struct process *put_unread(struct process_table *table, struct lineage lineage)
{
    struct process *process = put(table, process_new(lineage, true));
    doubt(table, process); /* its exit may be behind us */
    return process;
}

struct process *process_table_get(struct process_table *table, uint32_t pid)
{
    struct process *process = find(table, pid);
    return process ? process : put_unread(table, (struct lineage){{pid}});
}

static void apply_fork(struct process_table *table, const struct sideband_event *event)
{
    if (event->pid != event->tid)
        process_table_get(table, event->pid)->has_threads = true;
    else if (event->parent_pid)
        put(table, process_fork(process_table_get(table, event->parent_pid), event->pid));
    else /* its parent is outside our namespace */
        put_unread(table, (struct lineage){{event->pid}});
}

static struct process *apply_mmap(struct process_table *table, const struct sideband_event *event)
{
    struct process *process = process_table_get(table, event->pid);
    if (++process->mapping_changes > MAX_MAPPING_CHANGES)
        process = put_unread(table, process->lineage);
    struct mapping mapping =
        file_table_mapping(table->files, event->pid, &event->mapping, event->time_ns);
    if (!process->needs_scan && !process->executable) { /* exec maps the program first */
        mapped_file_ref(mapping.file);
        process->executable = mapping.file;
    }
    address_space_map(&process->mappings, &mapping);
    return mapping.file && !mapping.file->is_plain ? process : NULL;
}

static void apply_exit(struct process_table *table, const struct sideband_event *event)
{
    struct process *process = find(table, event->pid);
    if (!process || event->pid != event->tid)
        return;
    process->leader_exited = true;
    process->exited = !process->has_threads;
    doubt(table, process);
}

struct process *process_table_apply(struct process_table *table, const struct sideband_event *event)
{
    if (event->time_ns < table->trusted_from_ns)
        return NULL;
    switch (event->kind) {
    case SIDEBAND_FORK:
        apply_fork(table, event);
        break;
    case SIDEBAND_EXEC: {
        const struct process *before = find(table, event->pid);
        put(table, process_new(before ? before->lineage : (struct lineage){{event->pid}}, false));
        break;
    }
    case SIDEBAND_MMAP:
        return apply_mmap(table, event);
    case SIDEBAND_EXIT:
        apply_exit(table, event);
        break;
    case SIDEBAND_LOST:
        /* Any process may have run another program unseen, so all are read again when needed. */
        g_hash_table_remove_all(table->by_pid);
        table->trusted_from_ns = event->time_ns;
        break;
    }
    return NULL;
}

void process_table_reap(struct process_table *table)
{
    for (unsigned i = 0; i < table->ended->len; i++) {
        struct process *process = table->ended->pdata[i];
        if (find(table, process_pid(process)) == process)
            g_hash_table_remove(table->by_pid, GUINT_TO_POINTER(process_pid(process)));
    }
    g_ptr_array_set_size(table->ended, 0);

    for (unsigned i = table->doubtful->len; i-- > 0;) {
        struct process *process = table->doubtful->pdata[i];
        if (process->exited || procfs_has_ended(process_pid(process))) {
            process->exited = true;
            g_ptr_array_add(table->ended, g_ptr_array_steal_index_fast(table->doubtful, i));
        } else if (!process->leader_exited) { /* other threads can outlive the leader */
            process->awaits_reaping = false;
            g_ptr_array_remove_index_fast(table->doubtful, i);
        }
    }
}

unsigned process_table_size(const struct process_table *table)
{
    return g_hash_table_size(table->by_pid);
}
