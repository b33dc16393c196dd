/* The labels that a process has from its environment and its cgroup. Of the environment, only the
 * variables asked for are kept. A set is immutable and reference-counted. Workers only. */
#pragma once

#include "aggregate/process/process.h"
#include "aggregate/store/labels.h"

struct process_labels {
    uint64_t cgroup_id;
    int64_t expires_ns;
    char *named_service;      /* by the environment */
    char *texts[LABEL_COUNT]; /* the service is NULL if only the executable can name it */
};

void process_labels_unref(struct process_labels *labels);

struct labeller;

/* `schema` must outlive it. */
struct labeller *labeller_new(const struct label_schema *schema);
void labeller_free(struct labeller *labeller);

/* A reference to the labels of the process when it was in that cgroup. `initial_sp` is as for
 * process_memory_load(). Reads, but seldom more than once for each process. */
struct process_labels *labeller_find(struct labeller *labeller, struct process *process,
                                     uint64_t cgroup_id, uint64_t initial_sp);

void labeller_sweep(struct labeller *labeller);
