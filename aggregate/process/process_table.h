/* The processes of our PID namespace, as of the last side-band event applied. Since events are
 * replayed up to each sample's time, the table needs no history. It does no I/O that can block.
 * The collector's alone. */
#pragma once

#include "aggregate/process/process.h"

struct process_table;

struct process_table *process_table_new(struct file_table *files);
void process_table_free(struct process_table *table);

/* Returns the process, borrowed, if it has mapped a file that is not known to be plain. */
struct process *process_table_apply(struct process_table *table,
                                    const struct sideband_event *event);

/* Never NULL: a process that we have not heard of is added, to be read from /proc. Borrowed. */
struct process *process_table_get(struct process_table *table, uint32_t pid);

/* Forgets the processes that had already ended at the last call. A task can still be sampled after
 * its exit is reported, so the ring must have been drained in between. */
void process_table_reap(struct process_table *table);

unsigned process_table_size(const struct process_table *table);
