#include "exporter/profile/handler.h"

#include "exporter/profile/pprof.h"
#include "exporter/profile/query.h"

static char *wall_time_text(int64_t time_ns)
{
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_utc((time_ns + wall_offset_ns()) / SECOND_NS);
    return g_date_time_format_iso8601(time);
}

static struct reply write_profile(struct profile_handler *handler,
                                  const struct profile_query *query, struct time_range range)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&handler->writing);
    struct selection *selection =
        selection_new(collector_store(handler->collector), range, &query->filter);
    g_autoptr(GPtrArray) comments = g_ptr_array_new_with_free_func(g_free);
    if (range.from_ns < selection->oldest_ns) {
        g_autofree char *oldest = wall_time_text(selection->oldest_ns);
        g_ptr_array_add(comments, g_strdup_printf("The history starts at %s.", oldest));
    }
    struct pprof_options options = {collector_period_ns(handler->collector),
                                    query->show_interpreter, comments};
    GBytes *body = pprof_write(selection, &options);
    selection_free(selection);
    return (struct reply){200, "application/octet-stream", body};
}

static struct reply serve_next(struct profile_handler *handler, struct request *request,
                               const struct profile_query *query)
{
    struct store *store = collector_store(handler->collector);
    struct time_range range = {.from_ns = collector_cut(handler->collector)};
    struct reply reply = {0};
    store_hold(store, range.from_ns);
    enum wait_result result = request_wait(request, range.from_ns + query->duration_ns);
    if (result == WAIT_DONE) {
        range.until_ns = collector_flush(handler->collector);
        reply = write_profile(handler, query, range);
    } else if (result == WAIT_STOPPING) {
        reply = reply_text(503, "the exporter is stopping");
    }
    store_release(store, range.from_ns);
    return reply;
}

static struct reply serve_query(struct profile_handler *handler, struct request *request,
                                const struct profile_query *query)
{
    if (query->form == COVERS_NEXT)
        return serve_next(handler, request, query);
    int64_t now = collector_flush(handler->collector);
    return write_profile(handler, query, (struct time_range){now - query->duration_ns, now});
}

struct reply profile_handler_serve(struct profile_handler *handler, struct request *request)
{
    struct profile_query query;
    g_autoptr(GError) error = NULL;
    struct reply reply;
    unsigned others = handler->in_progress++;
    if (!profile_query_parse(&query, request->query, request->query_count, &error))
        reply = reply_text(400, "%s", error->message);
    else if (others >= MAX_PROFILE_REQUESTS)
        reply = reply_text(503, "%d profiles are in progress already", MAX_PROFILE_REQUESTS);
    else
        reply = serve_query(handler, request, &query);
    handler->in_progress--;
    profile_query_clear(&query);
    return reply;
}
