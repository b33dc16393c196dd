/* Loads the BPF programs and owns their maps. Nothing is pinned: all of it goes with the process.
 * Unless a function says otherwise, only the collector calls it. */
#pragma once

#include <glib.h>

#include "bpf/python_contract.h"

struct sampler_options {
    unsigned frequency_hz;
    bool user_stacks, kernel_stacks;
    bool label_thread;
    GArray *pids;       /* of uint32_t */
    GPtrArray *cgroups; /* directories of the unified hierarchy */
    GPtrArray *comms;
};

/* The memory that BPF shares with us; valid as long as the sampler. */
struct sampler_tables {
    const volatile struct cpu_counts *cpus;
    unsigned cpu_count;
    struct rule_line *rule_lines;
    uint32_t rule_line_count; /* a power of two */
    struct unwind_rule *rules;
    struct python_shared *python;
    size_t bytes; /* of all maps, shared or not */
};

typedef void sampler_record_fn(void *context, const struct record_header *record, size_t size);

struct sampler;
struct bpf_program;

/* `options` must outlive the sampler. */
struct sampler *sampler_new(const struct sampler_options *options, sampler_record_fn *on_record,
                            void *context, GError **error);
void sampler_free(struct sampler *sampler);

const struct sampler_tables *sampler_tables(const struct sampler *sampler);
struct bpf_program *sampler_tick_program(const struct sampler *sampler);

/* Readable when BPF asks for a drain ahead of time. */
int sampler_wakeup_fd(const struct sampler *sampler);

/* Passes the ring's records to `on_record`, at most one ring's worth. True if that was all. */
bool sampler_drain(struct sampler *sampler);

/* A restarted service has a new cgroup at the old path. */
void sampler_refresh_cgroups(struct sampler *sampler);

/* Any thread may call the rest. */
void sampler_set_view(struct sampler *sampler, uint64_t process_key,
                      const struct process_view *view);
void sampler_set_spill(struct sampler *sampler, uint64_t spill_key,
                       const struct view_mapping *mapping);
void sampler_announce_every_exec(struct sampler *sampler, uint64_t executable_key);

/* NULL removes it. False if the map is full. */
bool sampler_set_interpreter(struct sampler *sampler, uint64_t program_key,
                             const struct python_interpreter *interpreter);
