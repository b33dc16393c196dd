/* Reading a live process: its /proc files and its memory. These calls wait for the target's own
 * locks, so only workers make them. */
#pragma once

#include <glib.h>

#include "bpf/sideband.h"

struct procfs_stat {
    int64_t started_boot_ns;                   /* on CLOCK_BOOTTIME, rounded down */
    uint64_t code_start, code_end, initial_sp; /* 0 for a kernel thread or a zombie */
};

/* The PIDs in /proc, as uint32_t. This one does not wait. */
GArray *procfs_list(void);

/* Whether no process has this PID. This one does not wait. */
bool procfs_has_ended(uint32_t pid);

/* The contents of /proc/PID/NAME, which the caller frees, or NULL. */
char *procfs_read(uint32_t pid, const char *name, size_t *size);

bool procfs_read_stat(uint32_t pid, struct procfs_stat *stat);

struct procfs_memory {
    size_t virtual_bytes, resident_bytes;
};

/* The daemon's. Any thread may call this one. */
struct procfs_memory procfs_own_memory(void);

/* Where the kernel says that one of our descriptors leads, or NULL. The caller frees it. */
char *procfs_own_fd_path(int fd);

struct procfs_identity {
    uint32_t own_pid; /* in its own PID namespace */
    uint32_t file_uid;
};

bool procfs_read_identity(uint32_t pid, struct procfs_identity *identity);

/* Passes each executable mapping to `visit`. */
typedef void procfs_mapping_fn(void *context, const struct mapping_report *report);
bool procfs_read_maps(uint32_t pid, procfs_mapping_fn *visit, void *context);

bool procfs_read_memory(uint32_t pid, uint64_t address, void *out, size_t size);
