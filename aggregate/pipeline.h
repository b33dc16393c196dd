/* What workers do: turn a sample into a named stack in a window, and tidy up.
 * The collector queues this work, and never waits for it. */
#pragma once

#include "aggregate/counters.h"
#include "aggregate/debug_info/debug_info.h"
#include "aggregate/kernel/kernel_names.h"
#include "aggregate/outcomes.h"
#include "aggregate/process/process_labels.h"
#include "aggregate/runtime/runtimes.h"
#include "aggregate/sample.h"
#include "aggregate/store/store.h"
#include "aggregate/unwind/rule_cache.h"
#include "aggregate/workers.h"
#include "bpf/sampler.h"

struct pipeline_options {
    bool label_tid, label_thread, label_cpu;
    struct label_schema labels;
    GPtrArray *debug_directories;
    char *debuginfod_urls; /* separated by spaces; NULL: none */
    char *debuginfod_cache;
    int64_t retention_ns;
    size_t memory_limit_bytes;
};

/* Immutable once made; each part does its own locking. */
struct pipeline {
    struct pipeline_options options;
    struct sampler *sampler;
    struct counters *counters;
    struct workers *workers;
    struct file_table *files;
    struct rule_cache *rules;
    struct store *store;
    struct kernel_names *kernel;
    struct runtimes *runtimes;
    struct outcomes *outcomes;
    struct labeller *labeller;
    struct debug_info *debug_info; /* may be NULL */
};

struct pipeline *pipeline_new(const struct pipeline_options *options, struct sampler *sampler,
                              struct counters *counters, int64_t start_ns);

/* Without this, native frames get no lines. It is called at the start, or never. */
bool pipeline_start_debug_info(struct pipeline *pipeline, GError **error);

/* The workers must have been stopped, and every sample and process released. */
void pipeline_free(struct pipeline *pipeline);

void pipeline_add_sample(struct pipeline *pipeline, struct sample *sample, uint32_t count,
                         struct time_range window);

/* This takes long enough to make a short script's inspection late, so it is done at the start. */
void pipeline_add_kernel_symbols(struct pipeline *pipeline);

void pipeline_add_maintenance(struct pipeline *pipeline);
