/* Cursors: for each name and filter, the time that it has not been sent yet. A reply claims a piece
 * of that, and gives it back if it is not delivered. Any thread may call these. */
#pragma once

#include "aggregate/store/store.h"
#include "exporter/profile/query.h"

/* Beyond this, the one that has been idle longest is forgotten. */
#define MAX_CURSORS 4096

/* Equal for queries that select the same samples under the same name. */
uint64_t cursor_key(const struct query *query);

struct cursors;

struct cursors *cursors_new(struct store *store);

/* Every claim must have been settled. */
void cursors_free(struct cursors *cursors);

struct claim {
    struct cursors *cursors;
    struct cursor *cursor;
    struct time_range range;
    int64_t skipped_ns; /* that expired unread */
};

/* The oldest unread time before `now`, which must be an edge of windows. */
struct claim cursors_claim(struct cursors *cursors, const struct query *query, int64_t now);
void claim_settle(const struct claim *claim, bool was_delivered);

/* Makes the cursor if need be, and skips the time before `from_ns` that it has not reached. */
void cursors_begin(struct cursors *cursors, const struct query *query, int64_t from_ns);

struct cursor_progress {
    bool has_been_read;
    int64_t unread_from_ns, claimed_until_ns; /* INT64_MIN if there is no such cursor */
};

struct cursor_progress cursors_progress(struct cursors *cursors, uint64_t key);

struct cursor_lag {
    char name[MAX_CURSOR_NAME_BYTES + 1];
    int64_t lag_ns;
};

struct cursor_totals {
    unsigned count;
    uint64_t evicted;
    int64_t skipped_ns;
    GArray *lags; /* of the 100 names asked for last; the caller releases it */
};

struct cursor_totals cursors_totals(struct cursors *cursors);
