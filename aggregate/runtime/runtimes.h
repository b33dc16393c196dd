/* All the language runtimes, behind the interface of runtime.h. */
#pragma once

#include "aggregate/runtime/runtime.h"

struct runtimes;

struct runtimes *runtimes_new(struct sampler *sampler, struct counters *counters);

/* Every process must have been released. */
void runtimes_free(struct runtimes *runtimes);

/* Attaches the process to the runtime in the region's file. False if that surely has none. Reads.
 */
bool runtimes_inspect(struct runtimes *runtimes, const struct process_memory *memory,
                      const struct code_region *region);

/* The collector's. */
void runtimes_take_record(struct runtimes *runtimes, const struct record_header *record,
                          size_t size);

/* Fills `stack`, which is to be cleared. It finds the sample's region itself. Reads. */
void runtimes_read_stack(struct runtimes *runtimes, struct runtime_sample sample,
                         struct runtime_stack *stack);

size_t runtimes_sweep(struct runtimes *runtimes);
