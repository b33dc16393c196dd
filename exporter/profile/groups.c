#include "exporter/profile/groups.h"

#include "aggregate/store/census.h"
#include "exporter/json_text.h"

#define MAX_STEPS 4000
#define MAX_TIMELINE_NUMBERS 100000

static void set_text(json_t *object, const char *key, const char *text)
{
    if (*text)
        json_object_set_new(object, key, json_string(text));
}

static json_t *fixed_labels(const struct label_schema *schema)
{
    json_t *labels = json_object();
    for (unsigned i = 0; i < schema->configured_count; i++)
        if (!schema->configured[i].is_from_environment)
            set_text(labels, schema->configured[i].name, schema->configured[i].text);
    return labels;
}

static const char *by_name(const struct query *query, size_t index)
{
    return label_name(query->schema, query->by.labels[index]);
}

static void set_parameter(json_t *labels, const char *key, const char *value)
{
    g_autofree char *name = g_strconcat("__param_", key, NULL);
    g_autofree char *valid = g_utf8_make_valid(*value ? value : ",", -1);
    set_text(labels, name, valid);
}

static json_t *shared_target_labels(const struct request *request, const struct query *query)
{
    json_t *labels = fixed_labels(query->schema);
    if (request->is_tls)
        set_text(labels, "__scheme__", "https");
    for (size_t i = 0; i < request->query_count; i++)
        if (!g_str_equal(request->query[i].key, "by"))
            set_parameter(labels, request->query[i].key, request->query[i].value);
    return labels;
}

/* Pyroscope files a profile under its service_name, so there must be one. */
static void select_group(json_t *labels, const struct query *query, const char *group)
{
    g_auto(GStrv) values = label_values_split(group);
    g_autoptr(GString) joined = g_string_new(NULL);
    const char *service = "";
    for (size_t i = 0; values[i]; i++) {
        g_autofree char *filter = query_filter_text(values[i]);
        set_parameter(labels, by_name(query, i), filter);
        set_text(labels, by_name(query, i), values[i]);
        if (query->by.labels[i] == LABEL_SERVICE)
            service = values[i];
        if (*values[i])
            g_string_append_printf(joined, joined->len ? "/%s" : "%s", values[i]);
    }
    set_text(labels, "service_name", "unknown");
    set_text(labels, "service_name", *service ? service : joined->str);
}

static void select_unlisted(json_t *labels, const struct query *query)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < query->by.count; i++) {
        g_string_append_printf(names, i ? ",%s" : "%s", by_name(query, i));
        if (query->by.labels[i] == LABEL_SERVICE)
            set_text(labels, "service", "other");
    }
    set_parameter(labels, "unlisted", names->str);
    set_text(labels, "service_name", "other");
}

struct reply discovery_answer(struct history *history, struct request *request, struct query *query)
{
    if (!request->host || !g_utf8_validate(request->host, -1, NULL))
        return reply_text(400, "send a Host header: it is the address of each target");
    if (!query->by.count)
        query->by = (struct label_list){2, {LABEL_SERVICE, LABEL_NAMESPACE}};
    struct discovered found =
        discoveries_run(history->discoveries, query, collector_flush(history->collector));
    size_t count = g_strv_length(found.groups);
    GString *text = g_string_new("[");
    for (size_t i = 0; i < count + found.has_unlisted; i++) {
        json_t *labels = shared_target_labels(request, query);
        if (i < count)
            select_group(labels, query, found.groups[i]);
        else
            select_unlisted(labels, query);
        json_text_append_element(
            text, json_pack("{s:[s], s:o}", "targets", request->host, "labels", labels));
    }
    g_strfreev(found.groups);
    return history_reply(history, JSON_CONTENT,
                         g_string_free_to_bytes(g_string_append(text, "]\n")));
}

static json_t *describe_series(const struct query *query, const struct census_group *group,
                               size_t step_count)
{
    json_t *samples = json_array();
    for (size_t i = 0; i < step_count; i++)
        json_array_append_new(samples, json_integer((json_int_t)group->steps[i]));
    if (!group->values)
        return json_pack("{s:n, s:n, s:o}", "labels", "query", "samples", samples);

    g_auto(GStrv) values = label_values_split(group->values);
    g_autoptr(GString) selector = g_string_new(NULL);
    json_t *labels = json_object();
    for (size_t i = 0; i < query->by.count; i++) {
        g_autofree char *filter = label_values_join((const char *const[]){values[i], NULL});
        g_string_append_printf(selector, i ? "&%s=" : "%s=", by_name(query, i));
        g_string_append_uri_escaped(selector, filter, NULL, false);
        set_text(labels, by_name(query, i), values[i]);
    }
    return json_pack("{s:o, s:s, s:o}", "labels", labels, "query", selector->str, "samples",
                     samples);
}

static void set_time(json_t *object, const char *key, int64_t time_ns)
{
    g_autofree char *text = time_as_unix_seconds(time_ns);
    set_text(object, key, text);
}

static GBytes *write_timeline(const struct history *history, const struct query *query,
                              const struct census *census)
{
    json_t *head = json_object();
    set_time(head, "from", census->covered.from_ns);
    set_time(head, "until", census->covered.until_ns);
    set_time(head, "oldest", census->oldest_ns);
    set_time(head, "first_step", census->first_step_ns);
    json_object_set_new(head, "period_ns", json_integer(collector_period_ns(history->collector)));
    json_object_set_new(head, "labels", fixed_labels(query->schema));
    GString *text = g_string_new("{");
    json_text_append(text, head, JSON_EMBED);
    g_string_append(text, ", \"series\": [");
    for (unsigned i = 0; i < census->groups->len; i++)
        json_text_append_element(
            text, describe_series(query, census->groups->pdata[i], census->step_count));
    return g_string_free_to_bytes(g_string_append(text, "]}\n"));
}

struct reply timeline_answer(struct history *history, struct request *request G_GNUC_UNUSED,
                             struct query *query)
{
    struct time_range range;
    g_autoptr(GError) error = NULL;
    if (!query_range(query, collector_flush(history->collector), &range, &error))
        return reply_text(400, "%s", error->message);
    int64_t held_ns = range.until_ns - MAX(range.from_ns, store_oldest_ns(history->store));
    int64_t steps = query->step_ns ? MAX(held_ns / query->step_ns, 1) : 1;
    if (steps > MAX_STEPS)
        return reply_text(400, "step: that makes more than %d steps", MAX_STEPS);

    struct census_options options = {query->filter, query->by, query->step_ns, query->keeps_edges,
                                     MAX_TIMELINE_NUMBERS / (unsigned)steps};
    if (query->top)
        options.max_groups = MIN(options.max_groups, query->top);
    struct census *census = census_new(history->store, range, &options);
    GBytes *body = write_timeline(history, query, census);
    census_free(census);
    return history_reply(history, JSON_CONTENT, body);
}
