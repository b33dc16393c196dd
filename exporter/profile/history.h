/* What the paths that read the history have in common. Any number of threads may use it at once. */
#pragma once

#include "aggregate/collector.h"
#include "exporter/profile/discovery.h"
#include "exporter/profile/pprof.h"

/* One scraper that waits for `seconds` on every discovered target has 257. */
#define MAX_HISTORY_REQUESTS 1024

struct history {
    struct collector *collector;
    struct store *store;
    struct cursors *cursors;
    struct discoveries *discoveries;
    GMutex building; /* so that each profile knows what memory those before it have taken */
    struct pprof_scratch scratch;
    atomic_uint in_progress;
};

/* `collector` must outlive it. */
struct history *history_new(struct collector *collector);
void history_free(struct history *history);

typedef struct reply history_answer_fn(struct history *history, struct request *request,
                                       struct query *query);

/* An answer's only way to succeed. The body counts towards the daemon's memory until it is sent. */
struct reply history_reply(struct history *history, const char *content_type, GBytes *body);

/* Refuses a bad query, or one too many, and passes any other to `answer`. */
struct reply history_serve(struct history *history, struct request *request, enum query_path path,
                           history_answer_fn *answer);
