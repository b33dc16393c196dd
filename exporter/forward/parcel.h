/* One profile that is to be forwarded: one series over one piece of time. It holds no samples;
 * the exporter keeps those until they are stored. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

struct parcel {
    int64_t from_ns, until_ns; /* Unix time, by the exporter's clock */
    char *query;               /* selects the series; encoded */
    json_t *labels;            /* an object: the series' own, and the exporter's fixed ones */

    unsigned failures;
    int64_t due_ns;      /* monotonic; of the next attempt, after a failure */
    int64_t mark_offset; /* in the backlog's file */
};

/* Takes over `labels`. */
static inline struct parcel *parcel_new(int64_t from_ns, int64_t until_ns, const char *query,
                                        json_t *labels)
{
    struct parcel *parcel = g_new(struct parcel, 1);
    *parcel = (struct parcel){from_ns, until_ns, g_strdup(query), labels};
    return parcel;
}

static inline void parcel_free(void *data)
{
    struct parcel *parcel = data;
    g_free(parcel->query);
    json_decref(parcel->labels);
    g_free(parcel);
}
