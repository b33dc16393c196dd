/* The files that processes map as code, as the kernel names them: by device, inode and path.
 * Listing one costs no I/O. It is opened on a worker when a sample needs it, and closed soon after
 * its last process has gone. Any thread may call these, but only workers those that read. */
#pragma once

#include "aggregate/binary/binary.h"
#include "aggregate/process/address_space.h"
#include "bpf/sideband.h"

#define VDSO_PATH "[vdso]"

struct mapped_file {
    uint64_t device, inode, generation;
    const char *path;
    uint64_t path_hash;
    atomic_uint references;
    atomic_bool is_plain; /* it has been looked at, and holds no language runtime */

    /* Who mapped it last; a hint, so the three need not agree. */
    _Atomic uint32_t mapper_pid;
    _Atomic uint64_t mapper_start, mapper_end;

    /* An inode can be overwritten, so `binary` is known to be right only for mappings that were
     * made between these two times. */
    struct io_lock lock;
    struct binary *binary;
    int64_t valid_from_ns, valid_until_ns;
    bool used;
    unsigned idle_sweeps;
};

#define PROCESS_LINEAGE 4

/* A process and its nearest ancestors, or 0. They most likely share its view of the file system. */
struct lineage {
    uint32_t pids[PROCESS_LINEAGE];
};

struct file_table;

struct file_table *file_table_new(void);
void file_table_free(struct file_table *table);

/* The result holds a reference to its file. */
struct mapping file_table_mapping(struct file_table *table, uint32_t pid,
                                  const struct mapping_report *report, int64_t time_ns);

/* Closes the files that no process maps, and those not needed in the last `max_idle_sweeps`.
 * Returns the memory that the rest take. Reads. */
size_t file_table_sweep(struct file_table *table, unsigned max_idle_sweeps);

void mapped_file_ref(struct mapped_file *file);
void mapped_file_unref(struct mapped_file *file);

/* Closes it until it is next needed. Reads. */
void mapped_file_close(struct mapped_file *file);

/* A reference to what the mapping holds, or NULL if that can no longer be read. Reads. */
struct binary *mapping_binary(const struct mapping *mapping, const struct lineage *lineage);
