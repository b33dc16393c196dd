#include "exporter/profile/handler.h"

#include "exporter/profile/build.h"
#include "exporter/profile/delivery.h"

#define LEAST_SPARE_BYTES ((size_t)512 << 10)

/* Takes over `comment`, which may be NULL. */
static struct reply write_profile(struct history *history, const struct query *query,
                                  struct time_range range, char *comment)
{
    g_autoptr(GPtrArray) comments = g_ptr_array_new_with_free_func(g_free);
    if (comment)
        g_ptr_array_add(comments, comment);
    collector_await_lines(history->collector);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&history->building);
    struct profile_source source = {history->store, &history->scratch,
                                    collector_period_ns(history->collector),
                                    collector_spare_bytes(history->collector)};
    if (source.spare_bytes < LEAST_SPARE_BYTES)
        return reply_text(503, "replies that others have not read take all the memory there is");
    return history_reply(history, query->is_folded ? TEXT_CONTENT : "application/octet-stream",
                         profile_build(source, query, range, comments));
}

static struct reply answer_next(struct history *history, struct request *request,
                                const struct query *query)
{
    struct time_range range = {.from_ns = collector_cut(history->collector)};
    struct reply reply = {0};
    store_hold(history->store, range.from_ns);
    enum wait_result result = request_wait(request, range.from_ns + query->seconds_ns);
    if (result == WAIT_DONE) {
        range.until_ns = collector_flush(history->collector);
        reply = write_profile(history, query, range, NULL);
    } else if (result == WAIT_STOPPING) {
        reply = reply_text(503, "the exporter is stopping");
    }
    store_release(history->store, range.from_ns);
    return reply;
}

static struct reply answer_past(struct history *history, const struct query *query)
{
    struct time_range range;
    g_autoptr(GError) error = NULL;
    if (!query_range(query, collector_flush(history->collector), &range, &error))
        return reply_text(400, "%s", error->message);
    if (range.from_ns == range.until_ns) {
        g_autofree char *now = time_as_rfc3339(range.until_ns);
        return reply_text(400, "from: it is not before now, %s", now);
    }
    int64_t oldest_ns = store_oldest_ns(history->store);
    if (range.until_ns > oldest_ns || !query->from.kind)
        return write_profile(history, query, range, NULL);
    g_autofree char *oldest = time_as_rfc3339(oldest_ns);
    return reply_text(400, "until: that time has expired; the history starts at %s", oldest);
}

struct pending_claim {
    struct claim claim;
    struct delivery delivery;
    bool has_profile;
};

static void settle_claim(void *context, bool was_written)
{
    g_autofree struct pending_claim *pending = context;
    claim_settle(&pending->claim,
                 pending->has_profile && was_written && delivery_await(&pending->delivery));
}

static struct reply answer_cursor(struct history *history, const struct request *request,
                                  struct query *query)
{
    int64_t now = collector_flush(history->collector);
    struct claim claim =
        query->wants_unlisted
            ? discoveries_claim_unlisted(history->discoveries, query, now, &query->filter)
            : cursors_claim(history->cursors, query, now);
    char *comment = claim.skipped_ns
                        ? g_strdup_printf("This cursor fell behind the history: %.3f s are lost.",
                                          (double)claim.skipped_ns / SECOND_NS)
                        : NULL;
    struct reply reply = write_profile(history, query, claim.range, comment);
    unlisted_filter_free(query->filter.context);

    struct pending_claim pending = {claim, delivery_begin(request),
                                    reply.status == 200 && !request->is_head};
    reply.settle = settle_claim;
    reply.context = g_memdup2(&pending, sizeof pending);
    return reply;
}

struct reply profile_answer(struct history *history, struct request *request, struct query *query)
{
    if (query->cursor)
        return answer_cursor(history, request, query);
    return query->seconds_ns ? answer_next(history, request, query) : answer_past(history, query);
}
