/* Choosing and grouping samples by their labels. Whatever takes a catalog needs the store's lock.
 */
#pragma once

#include "aggregate/store/catalog.h"

struct label_filter {
    /* For each label, the values to accept, or NULL for any. "" accepts an absent label. The values
     * of a numeric label are decimal. */
    GStrv accepted[LABEL_COUNT];

    /* If set, a sample must pass this too. */
    bool (*also)(void *context, const struct catalog *catalog, uint32_t labels, int64_t window_ns);
    void *context;
};

/* Judges each label set once, and numbers those that pass. */
struct label_matcher {
    const struct catalog *catalog;
    const struct label_filter *filter;
    GHashTable *accepted[LABEL_COUNT]; /* of values as a label set holds them */
    uint32_t *verdicts;                /* by label set: 0 if not judged, else the result plus one */
    GArray *matched;                   /* of uint32_t: the sets that passed */
};

void label_matcher_init(struct label_matcher *matcher, const struct catalog *catalog,
                        const struct label_filter *filter);
void label_matcher_clear(struct label_matcher *matcher);
void label_matcher_judge(struct label_matcher *matcher, uint32_t labels);

/* The set's place in `matched`, counted from 1; or 0 if the sample does not pass. */
static inline uint32_t label_matcher_test(struct label_matcher *matcher, uint32_t labels,
                                          int64_t window_ns)
{
    const struct label_filter *filter = matcher->filter;
    if (!matcher->verdicts[labels])
        label_matcher_judge(matcher, labels);
    uint32_t place = matcher->verdicts[labels] - 1;
    if (place && filter->also &&
        !filter->also(filter->context, matcher->catalog, labels, window_ns))
        return 0;
    return place;
}

struct label_list {
    unsigned count;
    enum label labels[LABEL_COUNT];
};

/* "" if it is absent. The caller frees it. */
char *label_set_text(const struct catalog *catalog, const struct label_set *set, enum label label);

/* A list of values is written with commas between them; a backslash keeps the comma or backslash
 * after it. The caller frees each result. */
GStrv label_values_split(const char *text);
char *label_values_join(const char *const *values);

/* The list of the set's values of these labels. */
char *label_set_values(const struct catalog *catalog, uint32_t labels,
                       const struct label_list *list);
