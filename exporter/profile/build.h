/* Builds the body that answers a query for a profile. Any thread; they take turns. */
#pragma once

#include "exporter/profile/pprof.h"
#include "exporter/profile/query.h"

struct profile_source {
    struct store *store;
    struct pprof_scratch *scratch;
    int64_t period_ns;
    size_t spare_bytes; /* the memory that building it may take */
};

/* Comments, a list of strings, are added to those given. */
GBytes *profile_build(struct profile_source source, const struct query *query,
                      struct time_range range, GPtrArray *comments);
