/* How many samples each combination of some labels has in a range of time, whatever their stacks.
 * It is a copy, and refers to nothing in the store. Any thread may take one. */
#pragma once

#include "aggregate/store/label_filter.h"
#include "aggregate/store/store.h"

struct census_options {
    struct label_filter filter;
    struct label_list by;
    int64_t step_ns;     /* 0: the range is one step */
    bool fixes_edges;    /* windows are never merged across the ends of what it covers */
    unsigned max_groups; /* the lighter ones are summed into one more */
};

struct census_group {
    char *values; /* as label_values_join() writes them; NULL for the sum of the lighter groups */
    uint64_t count;
    struct time_range sampled; /* from its first window to its last */
    uint64_t *steps;
};

struct census {
    struct time_range covered;
    int64_t oldest_ns;     /* of the history */
    int64_t first_step_ns; /* steps begin at round times on the wall clock */
    size_t step_count;
    GPtrArray *groups; /* the heaviest first */
};

/* Seals the time that it covers. */
struct census *census_new(struct store *store, struct time_range range,
                          const struct census_options *options);
void census_free(struct census *census);
