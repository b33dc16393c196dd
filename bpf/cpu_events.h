/* The perf events of each CPU: the clock that runs the BPF program, and the side band.
 * The collector's alone. */
#pragma once

#include <glib.h>

#include "bpf/sampler.h"
#include "bpf/sideband.h"

struct cpu_census {
    unsigned online, attached;
    bool missed_records; /* a CPU may have run processes while we were not attached to it */
};

struct cpu_events;

/* Side-band descriptors are added to `epoll_fd`, to wake whoever waits on it. */
struct cpu_events *cpu_events_new(struct sampler *sampler, struct sideband *sideband, int epoll_fd,
                                  int64_t period_ns);
void cpu_events_free(struct cpu_events *events);

/* Attaches to each online CPU that lacks working events. The kernel ends a CPU's events for good
 * when it goes offline, so this is called periodically. */
bool cpu_events_attach(struct cpu_events *events, struct cpu_census *census, GError **error);
