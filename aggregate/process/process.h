/* One program run by one process: an exec starts a new one. It outlives the process for as long as
 * samples refer to it.
 *
 * Its mappings are in two layers. The side band gives those made since we began to follow it. If
 * that was not from its exec, a worker reads the older ones from /proc, once, when first needed. */
#pragma once

#include "aggregate/process/mapped_file.h"
#include "bpf/contract.h"

struct process_scan {
    struct address_space *mappings;
    struct mapped_file *executable; /* one of those */
    uint64_t initial_sp;
};

/* What a language runtime keeps for a program. It is a GLib atomic box that starts
 * with this. */
struct runtime_attachment {
    void (*clear)(void *attachment);
    bool serves_forks;
    atomic_uint *process_count; /* of its runtime */
};

struct process {
    /* Immutable. */
    struct lineage lineage; /* pids[0] is its own */
    bool needs_scan;
    struct process *scanned_ancestor; /* whose scan serves a fork too */

    /* The collector's. */
    struct address_space *mappings;
    unsigned mapping_changes, inspected_changes;
    int64_t exec_ns, look_after_ns; /* while it is a newcomer, the latter is not 0 */
    bool has_threads, leader_exited, awaits_reaping, awaits_inspection;

    /* Set once. */
    struct mapped_file *_Atomic executable;
    struct process_scan *_Atomic scan;
    struct runtime_attachment *_Atomic runtimes[RUNTIME_COUNT];
    _Atomic uint64_t executable_key, exec_cgroup_id; /* if BPF announced its exec */
    atomic_bool exited;

    struct process_labels *labels; /* the labeller's */

    /* The workers', under the lock. */
    struct io_lock lock;
    struct process_view *view; /* as last given to the kernel */
    uint64_t view_key;
    int64_t view_installed_ns;
};

struct process *process_new(struct lineage lineage, bool needs_scan);
struct process *process_fork(struct process *parent, uint32_t pid);
struct process *process_ref(struct process *process);
void process_unref(struct process *process);

/* Takes a reference, unless the process is attached to that runtime already. */
void process_attach(struct process *process, enum runtime_id runtime,
                    struct runtime_attachment *attachment);

/* The first runtime that it is attached to. */
enum runtime_id process_runtime(const struct process *process);

static inline uint32_t process_pid(const struct process *process)
{
    return process->lineage.pids[0];
}

/* A process as it was at one moment. The collector takes it; a worker loads and reads it. */
struct process_snapshot {
    struct process *process;
    struct address_space *mappings;
};

struct process_snapshot process_snapshot_take(struct process *process);
void process_snapshot_clear(struct process_snapshot *snapshot);

/* Both layers of a snapshot. It borrows from the snapshot. */
struct process_memory {
    struct process *process;
    const struct address_space *recent, *older;
    const struct mapped_file *executable; /* may be NULL */
    bool is_whole;                        /* false if the older layer could not be read in time */
};

/* `initial_sp` identifies the program that was sampled, since the process may have run another by
 * now; 0 accepts any. Reads. */
struct process_memory process_memory_load(const struct process_snapshot *snapshot,
                                          struct file_table *files, uint64_t initial_sp);

const struct mapping *process_memory_find(const struct process_memory *memory, uint64_t address);
