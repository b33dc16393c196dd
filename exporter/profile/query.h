/* The query string of /debug/pprof/profile. */
#pragma once

#include "aggregate/store/selection.h"
#include "exporter/request.h"

#define MAX_PROFILE_SECONDS 3600

struct profile_query {
    enum time_form { COVERS_PAST, COVERS_NEXT } form;
    int64_t duration_ns;
    bool show_interpreter;
    struct label_filter filter;
};

/* The error names the key. Clear the query even after a failure. */
bool profile_query_parse(struct profile_query *query, const struct query_pair *pairs, size_t count,
                         GError **error);
void profile_query_clear(struct profile_query *query);

/* Whether queries or replies use this name, so that no label may. */
bool query_reserves(const char *name);
