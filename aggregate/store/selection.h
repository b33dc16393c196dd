/* The answer to a query: the stacks of a range of windows that pass a filter, summed. There is one
 * at a time, which bounds the memory and CPU that replies take. Its IDs stay good and its frames
 * keep their names while the history moves on; reading what they name needs the store's lock. */
#pragma once

#include "aggregate/store/label_filter.h"
#include "aggregate/store/store.h"
#include "bpf/contract.h"

#define MAX_SELECTED_DEPTH (MAX_STACK_DEPTH + 1)

/* What a selection takes for each of its stacks, at the worst moment of its growth. */
#define SELECTED_STACK_BYTES 80

struct selection_options {
    struct label_filter filter;
    enum label root;          /* whose value is added as the root frame; LABEL_COUNT: none */
    bool keeps_windows_apart; /* gives each stack a time */
    size_t max_stacks;        /* those that come later are trimmed to nothing */
};

struct selected_labels {
    struct label_set set;
    uint32_t id;         /* 0 if it is not the catalog's */
    uint32_t root_frame; /* may be 0 */
};

struct selected_stack {
    uint32_t labels; /* an index into the selection's */
    uint32_t stack;  /* 0: trimmed to nothing */
    uint64_t count;
    int64_t time_ns; /* of its window, or 0 */
};

struct selection {
    struct store *store;
    struct time_range covered;
    int64_t oldest_ns; /* of the history */
    enum label root;
    GArray *labels; /* of struct selected_labels */
    GArray *stacks; /* of struct selected_stack; the heaviest first */
    uint32_t trimmed_frame;
    bool has_overflowed;
};

/* Waits for the selection before it, and seals the time that it covers. */
struct selection *selection_new(struct store *store, struct time_range range,
                                const struct selection_options *options);
void selection_free(struct selection *selection);

static inline struct selected_labels *selection_labels(const struct selection *selection,
                                                       uint32_t index)
{
    return &g_array_index(selection->labels, struct selected_labels, index);
}

static inline const struct selected_stack *selection_stack(const struct selection *selection,
                                                           size_t index)
{
    return &g_array_index(selection->stacks, struct selected_stack, index);
}

/* Writes up to MAX_SELECTED_DEPTH frames, leaf first, and returns their number. */
size_t selection_frames(const struct selection *selection, const struct selected_stack *stack,
                        bool is_trimmed, uint32_t *frames);
