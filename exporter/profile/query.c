#include "exporter/profile/query.h"

#include "bpf/error.h"
#include "exporter/profile/pprof.h"
#include "exporter/quantity.h"

static bool set_seconds(struct query *query, const char *value, GError **error)
{
    return parse_duration(value, &query->seconds_ns, error) &&
           (query->seconds_ns <= MAX_PROFILE_SECONDS * SECOND_NS ||
            FAIL(error, "'%s' is more than %d", value, MAX_PROFILE_SECONDS));
}

static bool set_last(struct query *query, const char *value, GError **error)
{
    return parse_duration(value, &query->last_ns, error);
}

static bool set_from(struct query *query, const char *value, GError **error)
{
    return moment_parse(value, &query->from, error);
}

static bool set_until(struct query *query, const char *value, GError **error)
{
    return moment_parse(value, &query->until, error);
}

static bool set_cursor(struct query *query, const char *value, GError **error)
{
    query->cursor = value;
    return (*value && strlen(value) <= MAX_CURSOR_NAME_BYTES && g_utf8_validate(value, -1, NULL)) ||
           FAIL(error, "give a name of 1 to %d bytes of UTF-8", MAX_CURSOR_NAME_BYTES);
}

static void append_label_names(GString *text, const struct label_schema *schema)
{
    for (enum label label = 0; label < label_schema_end(schema); label++)
        g_string_append_printf(text, " %s", label_name(schema, label));
}

static bool find_label(const struct query *query, const char *name, enum label *label,
                       GError **error)
{
    *label = label_find(query->schema, name);
    if (*label != LABEL_COUNT)
        return true;
    g_autoptr(GString) known = g_string_new(NULL);
    append_label_names(known, query->schema);
    return FAIL(error, "'%s' is not a label; the labels are:%s", name, known->str);
}

static bool set_root(struct query *query, const char *value, GError **error)
{
    return find_label(query, value, &query->root, error);
}

static bool set_by(struct query *query, const char *value, GError **error)
{
    g_auto(GStrv) names = g_strsplit(value, ",", -1);
    struct label_list *by = &query->by;
    for (char **name = names; *name; name++) {
        enum label label = LABEL_COUNT;
        if (!find_label(query, g_strstrip(*name), &label, error))
            return false;
        for (unsigned i = 0; i < by->count; i++)
            if (by->labels[i] == label)
                return FAIL(error, "'%s' is given twice", *name);
        by->labels[by->count++] = label;
    }
    return true;
}

static bool set_unlisted(struct query *query, const char *value, GError **error)
{
    query->wants_unlisted = true;
    return set_by(query, value, error) &&
           (query->by.count || FAIL(error, "give at least one label"));
}

static bool set_step(struct query *query, const char *value, GError **error)
{
    return parse_duration(value, &query->step_ns, error) &&
           (query->step_ns >= SECOND_NS || FAIL(error, "'%s' is less than a second", value));
}

static bool set_top(struct query *query, const char *value, GError **error)
{
    uint64_t top = 0;
    bool valid = parse_integer(value, 1, INT32_MAX, &top, error);
    query->top = (unsigned)top;
    return valid;
}

static bool choose(const char *value, const char *yes, const char *no, bool *chosen, GError **error)
{
    *chosen = g_str_equal(value, yes);
    return *chosen || g_str_equal(value, no) || FAIL(error, "'%s' is not %s or %s", value, yes, no);
}

static bool set_timeline(struct query *query, const char *value, GError **error)
{
    return choose(value, "1", "0", &query->keeps_windows_apart, error);
}

static bool set_unresolved(struct query *query, const char *value, GError **error)
{
    return choose(value, "address", "name", &query->leaves_unresolved, error);
}

static bool set_interpreter(struct query *query, const char *value, GError **error)
{
    return choose(value, "show", "hide", &query->show_interpreter, error);
}

static bool set_format(struct query *query, const char *value, GError **error)
{
    return choose(value, "folded", "pprof", &query->is_folded, error);
}

static bool set_budget(struct query *query, const char *value, GError **error)
{
    bool is_on = false;
    bool valid = choose(value, "on", "off", &is_on, error);
    query->budget = is_on ? BUDGET_ON : BUDGET_OFF;
    return valid;
}

static bool set_keep(struct query *query, const char *value, GError **error)
{
    return choose(value, "on", "off", &query->keeps_edges, error);
}

/* Discovery passes those of a profile on to its targets. */
static const struct parameter {
    const char *key;
    unsigned paths;
    bool (*set)(struct query *query, const char *value, GError **error);
} parameters[] = {
    {"seconds", QUERY_PROFILE, set_seconds},
    {"last", QUERY_PROFILE | QUERY_TIMELINE, set_last},
    {"from", QUERY_PROFILE | QUERY_TIMELINE, set_from},
    {"until", QUERY_PROFILE | QUERY_TIMELINE, set_until},
    {"cursor", QUERY_PROFILE | QUERY_DISCOVERY, set_cursor},
    {"root", QUERY_PROFILE | QUERY_DISCOVERY, set_root},
    {"timeline", QUERY_PROFILE | QUERY_DISCOVERY, set_timeline},
    {"unresolved", QUERY_PROFILE | QUERY_DISCOVERY, set_unresolved},
    {"interpreter", QUERY_PROFILE | QUERY_DISCOVERY, set_interpreter},
    {"format", QUERY_PROFILE, set_format},
    {"budget", QUERY_PROFILE | QUERY_DISCOVERY, set_budget},
    {"unlisted", QUERY_PROFILE, set_unlisted},
    {"by", QUERY_TIMELINE | QUERY_DISCOVERY, set_by},
    {"step", QUERY_TIMELINE, set_step},
    {"top", QUERY_TIMELINE, set_top},
    {"keep", QUERY_TIMELINE, set_keep},
};

static bool set_filter(struct query *query, enum label label, const char *value, GError **error)
{
    query->filter.accepted[label] = label_values_split(value);
    uint64_t number = 0;
    for (char **text = query->filter.accepted[label]; *text; text++)
        if (label_is_numeric(label) && **text &&
            !parse_integer(*text, 0, UINT32_MAX - 1, &number, error))
            return false;
    return true;
}

static bool set_pair(struct query *query, enum query_path path, const struct query_pair *pair,
                     GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++)
        if (parameters[i].paths & path && g_str_equal(pair->key, parameters[i].key))
            return parameters[i].set(query, pair->value, error);
    enum label label = label_find(query->schema, pair->key);
    if (label != LABEL_COUNT)
        return set_filter(query, label, pair->value, error);

    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++)
        if (parameters[i].paths & path)
            g_string_append_printf(known, " %s", parameters[i].key);
    append_label_names(known, query->schema);
    return FAIL(error, "unknown key; the keys are:%s", known->str);
}

static bool check_combination(const struct query *query, enum query_path path, GError **error)
{
    if ((query->seconds_ns || query->cursor) + !!query->last_ns +
            (query->from.kind || query->until.kind) >
        1)
        return FAIL(error, "give only one of seconds, last, from with until, and cursor; only a "
                           "cursor may have seconds too");
    if (query->until.kind && !query->from.kind)
        return FAIL(error, "until: give from too");
    if (!query->cursor && (path == QUERY_DISCOVERY || query->wants_unlisted))
        return FAIL(error, "cursor: give a name for the store that the profiles go to");
    if (query->is_folded && query->keeps_windows_apart)
        return FAIL(error, "timeline: format=folded has no labels to hold a time");
    return true;
}

bool query_parse(struct query *query, enum query_path path, const struct label_schema *schema,
                 const struct request *request, GError **error)
{
    *query = (struct query){.schema = schema, .root = LABEL_COUNT};
    for (size_t i = 0; i < request->query_count; i++) {
        if (!set_pair(query, path, &request->query[i], error)) {
            g_prefix_error(error, "%s: ", request->query[i].key);
            return false;
        }
    }
    return check_combination(query, path, error);
}

void query_clear(struct query *query)
{
    for (enum label label = 0; label < LABEL_COUNT; label++)
        g_strfreev(query->filter.accepted[label]);
}

bool query_range(const struct query *query, int64_t now, struct time_range *range, GError **error)
{
    if (!query->from.kind) {
        *range =
            (struct time_range){now - (query->last_ns ? query->last_ns : DEFAULT_DURATION_NS), now};
        return true;
    }
    int64_t from_ns = moment_time_ns(query->from, now);
    int64_t until_ns = moment_time_ns(query->until, now);
    *range = (struct time_range){MIN(from_ns, now), MIN(until_ns, now)};
    return from_ns < until_ns || !query->until.kind || FAIL(error, "from: it is not before until");
}

bool query_reserves(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++)
        if (g_str_equal(name, parameters[i].key))
            return true;
    return g_str_equal(name, TIMESTAMP_LABEL) || g_str_equal(name, "service_name");
}

/* Scrapers drop a discovered label that is empty, so an absent label is asked for twice over. */
char *query_filter_text(const char *value)
{
    return label_values_join((const char *const[]){value, *value ? NULL : "", NULL});
}
