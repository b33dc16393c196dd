/* Writes /metrics. One table in metrics.c declares every metric. It takes no lock that is held for
 * long, so it answers however busy they are. Any thread. */
#pragma once

#include "aggregate/collector.h"
#include "exporter/profile/cursors.h"
#include "exporter/request_stats.h"

#define METRICS_CONTENT "text/plain; version=0.0.4; charset=utf-8"

struct metrics_sources {
    struct collector *collector;
    struct cursors *cursors;
    const struct request_stats *requests;
    size_t request_count;
    int64_t started_wall_ns;
};

GBytes *metrics_write(const struct metrics_sources *sources);
