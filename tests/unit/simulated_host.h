/* Feeds a store the samples of a host that does not exist. Each service has a call tree of its own,
 * whose stacks branch off one another at any depth; how often a stack is sampled follows Zipf's law
 * over the whole host, and any of the service's processes may be the one. */
#pragma once

#include "aggregate/store/selection.h"

#define SIMULATED_DEPTH 40

struct host_shape {
    unsigned samples_per_second, services, processes_per_service, stacks_per_service;
    unsigned call_sites_per_service; /* four to a function */
};

/* The benchmarks' host: with 200 services, 128 busy CPUs at 19 Hz. */
static inline struct host_shape simulated_shape(unsigned services)
{
    return (struct host_shape){128 * 19 * services / 200, services, 10, 1000, 2000};
}

struct simulated_host {
    struct host_shape shape;
    GRand *random;
    uint16_t (*stacks)[SIMULATED_DEPTH]; /* call sites, root first; a service's follow each other */
    uint32_t *by_rank;
    double *weight_up_to;
    size_t stack_count;
};

static inline uint32_t simulated_choice(const struct simulated_host *host, size_t limit)
{
    return (uint32_t)g_rand_int_range(host->random, 0, (gint32)limit);
}

static inline void simulated_host_init(struct simulated_host *host, struct host_shape shape,
                                       GRand *random)
{
    size_t count = (size_t)shape.services * shape.stacks_per_service;
    *host = (struct simulated_host){shape,
                                    random,
                                    g_malloc_n(count, sizeof *host->stacks),
                                    g_new0(uint32_t, count),
                                    g_new(double, count),
                                    count};
    for (size_t i = 0; i < count; i++) {
        size_t earlier = i % shape.stacks_per_service;
        size_t shared = earlier ? 3 + simulated_choice(host, SIMULATED_DEPTH - 3) : 0;
        if (earlier)
            memcpy(host->stacks[i], host->stacks[i - 1 - simulated_choice(host, earlier)],
                   sizeof *host->stacks);
        for (size_t depth = shared; depth < SIMULATED_DEPTH; depth++)
            host->stacks[i][depth] = (uint16_t)simulated_choice(host, shape.call_sites_per_service);
        size_t rank = simulated_choice(host, i + 1);
        host->by_rank[i] = host->by_rank[rank];
        host->by_rank[rank] = (uint32_t)i;
        host->weight_up_to[i] = (i ? host->weight_up_to[i - 1] : 0) + 1 / (double)(i + 1);
    }
}

static inline void simulated_host_clear(struct simulated_host *host)
{
    g_free(host->stacks);
    g_free(host->by_rank);
    g_free(host->weight_up_to);
}

static inline void simulated_name(void *executable, size_t index G_GNUC_UNUSED,
                                  struct frame_key *key, struct frame_name *name)
{
    unsigned service = (unsigned)key->space;
    unsigned function = (unsigned)key->position / 4;
    unsigned noise = (unsigned)hash_mix(key->space << 32, function);
    name->source = SOURCE_DWARF;
    name->module = (struct module_name){executable, "0123456789abcdef", 0, 1 << 24, true, true};
    name->address = key->position * 200 + noise % 100;
    source_lines_add(
        &name->lines,
        (struct source_line){g_strdup_printf("app%u::Handler%x::run", service, noise),
                             g_strdup_printf("_ZN6app%u15Handler%x3runEv", service, noise),
                             g_strdup_printf("/src/app%u/part%u.cc", service, function / 20),
                             (uint32_t)key->position % 80 * 9, function % 20 * 36});
}

static inline size_t simulated_stack(const struct simulated_host *host)
{
    double weight = g_rand_double(host->random) * host->weight_up_to[host->stack_count - 1];
    size_t low = 0;
    for (size_t high = host->stack_count - 1; low < high;) {
        size_t middle = (low + high) / 2;
        if (host->weight_up_to[middle] < weight)
            low = middle + 1;
        else
            high = middle;
    }
    return host->by_rank[low];
}

/* One second of it, each sample on its own: few repeat on one CPU within a second. */
static inline void simulated_host_run(struct simulated_host *host, struct store *store,
                                      int64_t from_ns)
{
    for (unsigned i = 0; i < host->shape.samples_per_second; i++) {
        size_t stack = simulated_stack(host);
        unsigned service = (unsigned)(stack / host->shape.stacks_per_service);
        unsigned processes = host->shape.processes_per_service;
        struct frame_key frames[SIMULATED_DEPTH];
        for (size_t depth = 0; depth < SIMULATED_DEPTH; depth++)
            frames[SIMULATED_DEPTH - 1 - depth] =
                (struct frame_key){service + 100, host->stacks[stack][depth]};
        char path[32];
        g_snprintf(path, sizeof path, "/opt/app%u", service);
        const char *name = path + strlen("/opt/");
        store_add(store, &(struct store_sample){.window = {from_ns, from_ns + SECOND_NS},
                                                .count = 1,
                                                .labels = {[LABEL_SERVICE].text = name,
                                                           [LABEL_COMM].text = name,
                                                           [LABEL_EXE].text = path,
                                                           [LABEL_UNIT].text = name,
                                                           [LABEL_UID] = label_number(1000),
                                                           [LABEL_PID] = label_number(
                                                               service * processes +
                                                               simulated_choice(host, processes))},
                                                .frames = frames,
                                                .depth = SIMULATED_DEPTH,
                                                .name_frame = simulated_name,
                                                .context = path});
    }
}
