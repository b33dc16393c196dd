/* The answer to a query: the stacks of a range of windows that pass some filters, summed.
 * It holds references, so its IDs stay good while the history moves on; reading what they name
 * needs the store's lock. Any thread may make one. */
#pragma once

#include "aggregate/store/store.h"

/* For each label, the values to accept, or NULL for any. "" accepts an absent label. The values
 * of a numeric label are decimal. */
struct label_filter {
    GStrv accepted[LABEL_COUNT];
};

struct selected_stack {
    uint32_t labels, stack;
    uint64_t count;
};

struct selection {
    struct store *store;
    struct time_range covered;
    int64_t oldest_ns; /* of the history */
    GArray *stacks;    /* of struct selected_stack */
};

/* Seals the time that it covers. */
struct selection *selection_new(struct store *store, struct time_range range,
                                const struct label_filter *filter);
void selection_free(struct selection *selection);
