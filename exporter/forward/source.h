/* What is asked of the exporter. */
#pragma once

#include "exporter/forward/endpoint.h"
#include "exporter/forward/parcel.h"

struct piece {
    int64_t until_ns;  /* the end of the time really covered */
    int64_t oldest_ns; /* of the history */
    GQueue parcels;    /* owned; one for each series that has samples */
};

/* `by` is label names with commas between them. Clear the piece even after a failure. */
bool source_plan(struct endpoint *source, const char *by, int64_t from_ns, int64_t until_ns,
                 struct piece *piece, GError **error);
void piece_clear(struct piece *piece);

GBytes *source_pull(struct endpoint *source, const struct parcel *parcel, bool has_budget,
                    GError **error);
