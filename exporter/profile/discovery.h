/* Service discovery: one target for each combination of some labels, each with a cursor of its own,
 * and one more for those that there is no room for. Between them, every sample is served once.
 * What is listed is remembered for each cursor name, list of labels and filter. Any thread. */
#pragma once

#include "exporter/profile/cursors.h"

#define MAX_DISCOVERED_TARGETS 256
#define MAX_DISCOVERIES 64 /* beyond this, the one that has been idle longest is forgotten */
#define LISTED_FOR_NS (300 * SECOND_NS)

struct discoveries;

struct discoveries *discoveries_new(struct store *store, struct cursors *cursors);
void discoveries_free(struct discoveries *discoveries);

struct discovered {
    GStrv groups; /* sorted, each as label_values_join() writes it */
    bool has_unlisted;
};

/* Takes in what was sampled up to `now`, which must be an edge of windows. */
struct discovered discoveries_run(struct discoveries *discoveries, const struct query *query,
                                  int64_t now);

/* For a query that wants what is unlisted: claims its time, and sets `filter` to leave the listed
 * groups out. The caller frees the filter's context with unlisted_filter_free(). */
struct claim discoveries_claim_unlisted(struct discoveries *discoveries, const struct query *query,
                                        int64_t now, struct label_filter *filter);
void unlisted_filter_free(void *context);
