/* Counts and durations of requests, for /metrics. Any thread may add to them. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdint.h>

/* 499 is the custom for a client that left before its answer. */
static const unsigned request_statuses[] = {200, 400, 401, 403, 404, 405, 499, 503};
static const double request_duration_bounds[] = {0.001, 0.01, 0.1, 1, 10};

struct request_stats {
    const char *path;
    _Atomic uint64_t by_status[G_N_ELEMENTS(request_statuses)];
    _Atomic uint64_t by_duration[G_N_ELEMENTS(request_duration_bounds) + 1];
    _Atomic int64_t duration_sum_ns;
};

static inline void request_stats_add(struct request_stats *stats, unsigned status,
                                     int64_t duration_ns)
{
    for (size_t i = 0; i < G_N_ELEMENTS(request_statuses); i++)
        if (request_statuses[i] == status)
            stats->by_status[i]++;
    size_t bucket = 0;
    while (bucket < G_N_ELEMENTS(request_duration_bounds) &&
           (double)duration_ns / 1e9 > request_duration_bounds[bucket])
        bucket++;
    stats->by_duration[bucket]++;
    stats->duration_sum_ns += duration_ns;
}
