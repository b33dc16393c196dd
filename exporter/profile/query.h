/* The query strings of the paths that read the history. One table in query.c has their keys. */
#pragma once

#include "aggregate/store/label_filter.h"
#include "aggregate/store/window_ring.h"
#include "exporter/profile/moment.h"
#include "exporter/request.h"

#define MAX_PROFILE_SECONDS 3600
#define MAX_CURSOR_NAME_BYTES 128
#define DEFAULT_DURATION_NS (30 * SECOND_NS)

enum query_path {
    QUERY_PROFILE = 1,
    QUERY_TIMELINE = 2,
    QUERY_DISCOVERY = 4,
};

/* What was not given is zero, unless it says otherwise. */
struct query {
    const struct label_schema *schema;
    struct label_filter filter;

    int64_t seconds_ns, last_ns;
    struct moment from, until;
    const char *cursor;

    enum label root; /* LABEL_COUNT: none */
    bool keeps_windows_apart, leaves_unresolved, show_interpreter, is_folded;
    enum { BUDGET_DEFAULT, BUDGET_OFF, BUDGET_ON } budget;

    struct label_list by;
    bool wants_unlisted; /* the groups of `by` that discovery has no room for */
    int64_t step_ns;
    unsigned top;
    bool keeps_edges;
};

/* It borrows from the pairs. The error names the key. Clear the query even after a failure. */
bool query_parse(struct query *query, enum query_path path, const struct label_schema *schema,
                 const struct request *request, GError **error);
void query_clear(struct query *query);

/* The time that `last`, or `from` and `until`, or the lack of them, asks for, up to `now`. */
bool query_range(const struct query *query, int64_t now, struct time_range *range, GError **error);

/* Whether queries or replies use this name, so that no label may. */
bool query_reserves(const char *name);

/* The value of a filter that accepts just `value`. The caller frees it. */
char *query_filter_text(const char *value);
