/* The running profiler: it loads and attaches the BPF programs, and drains them on its own thread
 * into windows that close on each whole second. "The collector" in other headers is whoever holds
 * its lock: that thread, or a request that is closing a window. Any thread may call these. */
#pragma once

#include "aggregate/pipeline.h"

struct collector_options {
    struct sampler_options sampler;
    struct pipeline_options pipeline;
};

struct collector;

/* Loads and attaches. It starts no thread, so the caller can still drop privileges for the whole
 * process. `options` must outlive the collector. */
struct collector *collector_new(const struct collector_options *options, GError **error);

void collector_start(struct collector *collector);

/* If a worker hangs in a read, its memory is left to go with the process. */
void collector_free(struct collector *collector);

/* Closes the open window now, and returns the time of the edge. */
int64_t collector_cut(struct collector *collector);

/* Cuts, and waits until the samples before the edge are in the store. */
int64_t collector_flush(struct collector *collector);

/* Waits a moment for the source lines of the frames that are in the store. */
void collector_await_lines(struct collector *collector);

struct store *collector_store(const struct collector *collector);
struct outcomes *collector_outcomes(const struct collector *collector);
struct counters *collector_counters(struct collector *collector);
const struct label_schema *collector_labels(const struct collector *collector);
int64_t collector_period_ns(const struct collector *collector);

size_t collector_memory_limit(const struct collector *collector);

/* The memory that a reply may take now. */
size_t collector_spare_bytes(const struct collector *collector);

struct kernel_totals {
    uint64_t taken, ring_full, missed_filter;
};

struct kernel_totals collector_kernel_totals(const struct collector *collector);
