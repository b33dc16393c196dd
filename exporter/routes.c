#include "exporter/routes.h"

#include "exporter/json_text.h"
#include "exporter/metrics.h"
#include "exporter/page/page.h"
#include "exporter/process_list.h"
#include "exporter/profile/groups.h"
#include "exporter/profile/handler.h"

static struct reply serve_profile(struct routes *routes, struct request *request);
static struct reply serve_timeline(struct routes *routes, struct request *request);
static struct reply serve_discovery(struct routes *routes, struct request *request);
static struct reply serve_processes(struct routes *routes, struct request *request);
static struct reply serve_metrics(struct routes *routes, struct request *request);
static struct reply serve_healthy(struct routes *routes, struct request *request);
static struct reply serve_ready(struct routes *routes, struct request *request);
static struct reply serve_unknown(struct routes *routes, struct request *request);

static const struct route {
    const char *path;
    enum exposure exposure;
    struct reply (*serve)(struct routes *routes, struct request *request);
} table[] = {
    {"/", EXPOSES_COUNTERS, NULL}, /* stands for all of the page's files */
    {"/debug/pprof/profile", EXPOSES_STACKS, serve_profile},
    {"/debug/timeline", EXPOSES_STACKS, serve_timeline},
    {"/sd", EXPOSES_STACKS, serve_discovery},
    {"/debug/processes", EXPOSES_STACKS, serve_processes},
    {"/metrics", EXPOSES_COUNTERS, serve_metrics},
    {"/-/healthy", EXPOSES_HEALTH, serve_healthy},
    {"/-/ready", EXPOSES_HEALTH, serve_ready},
    {"other", EXPOSES_COUNTERS, serve_unknown},
};

#define ROUTE_COUNT G_N_ELEMENTS(table)

struct routes {
    const struct access_policy *policy;
    struct history *history;
    struct request_stats stats[ROUTE_COUNT];
    struct metrics_sources sources;
};

struct routes *routes_new(const struct access_policy *policy, struct collector *collector)
{
    struct routes *routes = g_new0(struct routes, 1);
    routes->policy = policy;
    routes->history = history_new(collector);
    for (size_t i = 0; i < ROUTE_COUNT; i++)
        routes->stats[i].path = table[i].path;
    routes->sources = (struct metrics_sources){collector, routes->history->cursors, routes->stats,
                                               ROUTE_COUNT, clock_ns(CLOCK_REALTIME)};
    return routes;
}

void routes_free(struct routes *routes)
{
    if (routes)
        history_free(routes->history);
    g_free(routes);
}

static struct reply serve_profile(struct routes *routes, struct request *request)
{
    return history_serve(routes->history, request, QUERY_PROFILE, profile_answer);
}

static struct reply serve_timeline(struct routes *routes, struct request *request)
{
    return history_serve(routes->history, request, QUERY_TIMELINE, timeline_answer);
}

static struct reply serve_discovery(struct routes *routes, struct request *request)
{
    return history_serve(routes->history, request, QUERY_DISCOVERY, discovery_answer);
}

static struct reply serve_processes(struct routes *routes, struct request *request G_GNUC_UNUSED)
{
    return (struct reply){200, JSON_CONTENT,
                          process_list_write(collector_outcomes(routes->sources.collector),
                                             collector_labels(routes->sources.collector))};
}

static struct reply serve_metrics(struct routes *routes, struct request *request G_GNUC_UNUSED)
{
    return (struct reply){200, METRICS_CONTENT, metrics_write(&routes->sources)};
}

static struct reply serve_healthy(struct routes *routes G_GNUC_UNUSED,
                                  struct request *request G_GNUC_UNUSED)
{
    return reply_text(200, "healthy");
}

static struct reply serve_ready(struct routes *routes, struct request *request G_GNUC_UNUSED)
{
    const struct counters *counters = collector_counters(routes->sources.collector);
    unsigned attached = counters->cpus_attached;
    unsigned online = counters->cpus_online;
    return reply_text(attached == online ? 200 : 503, "sampling %u of %u CPUs", attached, online);
}

static struct reply serve_unknown(struct routes *routes G_GNUC_UNUSED,
                                  struct request *request G_GNUC_UNUSED)
{
    g_autoptr(GString) paths = g_string_new(NULL);
    for (size_t i = 0; i + 1 < ROUTE_COUNT; i++)
        g_string_append_printf(paths, " %s", table[i].path);
    return reply_text(404, "no such path; the paths are:%s", paths->str);
}

struct reply routes_serve(struct routes *routes, const char *method, const char *path,
                          struct request *request)
{
    int64_t began = now_ns();
    const struct page_file *file = page_find(path);
    size_t index = 0;
    while (index + 1 < ROUTE_COUNT && !g_str_equal(file ? "/" : path, table[index].path))
        index++;
    /* The page tells nothing of this host, and explains a refusal. Only a token is asked for. */
    enum exposure exposure =
        file && !routes->policy->token ? EXPOSES_HEALTH : table[index].exposure;

    struct reply reply;
    if (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD"))
        reply = reply_text(405, "only GET and HEAD are served");
    else if (request->problem)
        reply = reply_text(400, "%s", request->problem);
    else if (access_check(routes->policy, request, exposure, &reply))
        reply = file ? page_reply(file) : table[index].serve(routes, request);
    request_stats_add(&routes->stats[index], reply.status ? reply.status : 499,
                      now_ns() - began - request->waited_ns);
    return reply;
}
