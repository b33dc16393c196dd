#include "aggregate/process/process.h"

#include "aggregate/process/process_labels.h"
#include "aggregate/process/procfs.h"

struct process *process_new(struct lineage lineage, bool needs_scan)
{
    struct process *process = g_atomic_rc_box_new0(struct process);
    process->lineage = lineage;
    process->needs_scan = needs_scan;
    process->has_threads = needs_scan; /* for all we know */
    return process;
}

struct process *process_fork(struct process *parent, uint32_t pid)
{
    struct lineage lineage = {{pid}};
    memcpy(lineage.pids + 1, parent->lineage.pids, sizeof lineage.pids - sizeof *lineage.pids);
    struct process *child = process_new(lineage, parent->needs_scan);
    child->has_threads = false;
    child->mappings = address_space_ref(parent->mappings);
    child->mapping_changes = parent->mapping_changes;
    child->executable = parent->executable;
    mapped_file_ref(child->executable);
    for (enum runtime_id id = RUNTIME_NATIVE; id < RUNTIME_COUNT; id++) {
        struct runtime_attachment *attachment = parent->runtimes[id];
        if (attachment && attachment->serves_forks)
            process_attach(child, id, attachment);
    }
    if (parent->needs_scan)
        child->scanned_ancestor =
            process_ref(parent->scanned_ancestor ? parent->scanned_ancestor : parent);
    return child;
}

struct process *process_ref(struct process *process)
{
    return g_atomic_rc_box_acquire(process);
}

static void clear(void *data)
{
    struct process *process = data;
    process_unref(process->scanned_ancestor);
    address_space_unref(process->mappings);
    mapped_file_unref(process->executable);
    if (process->scan)
        address_space_unref(process->scan->mappings);
    for (enum runtime_id id = RUNTIME_NATIVE; id < RUNTIME_COUNT; id++) {
        struct runtime_attachment *attachment = process->runtimes[id];
        if (!attachment)
            continue;
        --*attachment->process_count;
        g_atomic_rc_box_release_full(attachment, attachment->clear);
    }
    process_labels_unref(process->labels);
    g_free(process->scan);
    g_free(process->view);
}

void process_unref(struct process *process)
{
    if (process)
        g_atomic_rc_box_release_full(process, clear);
}

void process_attach(struct process *process, enum runtime_id runtime,
                    struct runtime_attachment *attachment)
{
    struct runtime_attachment *none = NULL;
    if (!atomic_compare_exchange_strong(&process->runtimes[runtime], &none, attachment))
        return;
    (void)g_atomic_rc_box_acquire(attachment);
    ++*attachment->process_count;
}

enum runtime_id process_runtime(const struct process *process)
{
    for (enum runtime_id id = RUNTIME_NATIVE; id < RUNTIME_COUNT; id++)
        if (process->runtimes[id])
            return id;
    return RUNTIME_NATIVE;
}

struct process_snapshot process_snapshot_take(struct process *process)
{
    return (struct process_snapshot){process_ref(process), address_space_ref(process->mappings)};
}

void process_snapshot_clear(struct process_snapshot *snapshot)
{
    address_space_unref(snapshot->mappings);
    process_unref(snapshot->process);
    *snapshot = (struct process_snapshot){0};
}

struct scanner {
    struct file_table *files;
    uint32_t pid;
    int64_t time_ns;
    struct address_space *mappings;
};

static void add_mapping(void *context, const struct mapping_report *report)
{
    struct scanner *scanner = context;
    struct mapping mapping =
        file_table_mapping(scanner->files, scanner->pid, report, scanner->time_ns);
    address_space_map(&scanner->mappings, &mapping);
}

/* An exec or exit in the middle would mix two programs, or cut the list short: the stack's start,
 * read before and after, tells. A scan that fails is empty, and is not tried again. */
static struct process_scan *scan_process(uint32_t pid, struct file_table *files)
{
    struct process_scan *scan = g_new0(struct process_scan, 1);
    struct scanner scanner = {files, pid, now_ns(), NULL};
    struct procfs_stat before;
    struct procfs_stat after;
    if (!procfs_read_stat(pid, &before) || !before.initial_sp ||
        !procfs_read_maps(pid, add_mapping, &scanner) || !procfs_read_stat(pid, &after) ||
        after.initial_sp != before.initial_sp) {
        address_space_unref(scanner.mappings);
        return scan;
    }
    const struct mapping *code = address_space_find(scanner.mappings, before.code_start);
    *scan = (struct process_scan){scanner.mappings, code ? code->file : NULL, before.initial_sp};
    return scan;
}

static const struct process_scan *matching_scan(struct process *process, struct file_table *files,
                                                uint64_t initial_sp)
{
    if (process && !process->scan && io_lock_acquire(&process->lock)) {
        if (!process->scan)
            process->scan = scan_process(process_pid(process), files);
        io_lock_release(&process->lock);
    }
    const struct process_scan *scan = process ? process->scan : NULL;
    return scan && scan->mappings && (!initial_sp || scan->initial_sp == initial_sp) ? scan : NULL;
}

struct process_memory process_memory_load(const struct process_snapshot *snapshot,
                                          struct file_table *files, uint64_t initial_sp)
{
    struct process *process = snapshot->process;
    struct process_memory memory = {.process = process,
                                    .recent = snapshot->mappings,
                                    .executable = process->executable,
                                    .is_whole = !process->needs_scan};
    if (memory.is_whole)
        return memory;
    const struct process_scan *scan = matching_scan(process->scanned_ancestor, files, initial_sp);
    if (!scan)
        scan = matching_scan(process, files, initial_sp);
    if (scan) {
        memory.older = scan->mappings;
        memory.executable = scan->executable;
        memory.is_whole = true;
    }
    return memory;
}

const struct mapping *process_memory_find(const struct process_memory *memory, uint64_t address)
{
    const struct mapping *mapping = address_space_find(memory->recent, address);
    return mapping ? mapping : address_space_find(memory->older, address);
}
