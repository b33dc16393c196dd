#include "exporter/profile/history.h"

struct history *history_new(struct collector *collector)
{
    struct history *history = g_new0(struct history, 1);
    g_mutex_init(&history->building);
    history->collector = collector;
    history->store = collector_store(collector);
    history->cursors = cursors_new(history->store);
    history->discoveries = discoveries_new(history->store, history->cursors);
    return history;
}

void history_free(struct history *history)
{
    if (!history)
        return;
    discoveries_free(history->discoveries);
    cursors_free(history->cursors);
    pprof_scratch_clear(&history->scratch);
    g_mutex_clear(&history->building);
    g_free(history);
}

struct reply history_reply(struct history *history, const char *content_type, GBytes *body)
{
    collector_counters(history->collector)->reply_bytes += g_bytes_get_size(body);
    return (struct reply){200, content_type, body};
}

struct charge {
    struct counters *counters;
    size_t bytes;
    struct reply reply; /* as it was, for its own `settle` */
};

static void settle_charge(void *context, bool was_written)
{
    g_autofree struct charge *charge = context;
    charge->counters->reply_bytes -= charge->bytes;
    if (charge->reply.settle)
        charge->reply.settle(charge->reply.context, was_written);
}

static struct reply refund_when_settled(struct counters *counters, struct reply reply)
{
    struct charge charge = {counters, reply.status == 200 ? g_bytes_get_size(reply.body) : 0,
                            reply};
    reply.settle = settle_charge;
    reply.context = g_memdup2(&charge, sizeof charge);
    return reply;
}

struct reply history_serve(struct history *history, struct request *request, enum query_path path,
                           history_answer_fn *answer)
{
    struct query query;
    g_autoptr(GError) error = NULL;
    struct reply reply;
    unsigned others = history->in_progress++;
    if (!query_parse(&query, path, collector_labels(history->collector), request, &error))
        reply = reply_text(400, "%s", error->message);
    else if (others >= MAX_HISTORY_REQUESTS)
        reply = reply_text(503, "%d profiles are in progress already", MAX_HISTORY_REQUESTS);
    else
        reply = refund_when_settled(collector_counters(history->collector),
                                    answer(history, request, &query));
    history->in_progress--;
    query_clear(&query);
    return reply;
}
