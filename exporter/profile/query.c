#include "exporter/profile/query.h"

#include "bpf/error.h"
#include "exporter/quantity.h"

#define DEFAULT_DURATION_NS (30 * SECOND_NS)

static bool set_form(struct profile_query *query, enum time_form form, const char *value,
                     GError **error)
{
    if (query->duration_ns)
        return FAIL(error, "give only one of seconds and last");
    query->form = form;
    return parse_duration(value, &query->duration_ns, error);
}

static bool set_seconds(struct profile_query *query, const char *value, GError **error)
{
    return set_form(query, COVERS_NEXT, value, error) &&
           (query->duration_ns <= MAX_PROFILE_SECONDS * SECOND_NS ||
            FAIL(error, "'%s' is more than %d", value, MAX_PROFILE_SECONDS));
}

static bool set_last(struct profile_query *query, const char *value, GError **error)
{
    return set_form(query, COVERS_PAST, value, error);
}

static bool set_interpreter(struct profile_query *query, const char *value, GError **error)
{
    query->show_interpreter = g_str_equal(value, "show");
    return query->show_interpreter || g_str_equal(value, "hide") ||
           FAIL(error, "'%s' is not show or hide", value);
}

static const struct parameter {
    const char *key;
    bool (*set)(struct profile_query *query, const char *value, GError **error);
} parameters[] = {
    {"seconds", set_seconds},
    {"last", set_last},
    {"interpreter", set_interpreter},
};

/* A comma separates alternatives; a backslash keeps the comma or backslash after it. */
static GStrv split_alternatives(const char *text)
{
    g_autoptr(GStrvBuilder) alternatives = g_strv_builder_new();
    g_autoptr(GString) current = g_string_new(NULL);
    for (;; text++) {
        if (*text == '\\' && (text[1] == ',' || text[1] == '\\')) {
            g_string_append_c(current, *++text);
        } else if (*text && *text != ',') {
            g_string_append_c(current, *text);
        } else {
            g_strv_builder_add(alternatives, current->str);
            g_string_truncate(current, 0);
            if (!*text)
                return g_strv_builder_end(alternatives);
        }
    }
}

static bool set_filter(struct profile_query *query, enum label label, const char *value,
                       GError **error)
{
    query->filter.accepted[label] = split_alternatives(value);
    uint64_t number = 0;
    for (char **text = query->filter.accepted[label]; *text; text++)
        if (label_is_numeric(label) && **text &&
            !parse_integer(*text, 0, UINT32_MAX - 1, &number, error))
            return false;
    return true;
}

static bool set_pair(struct profile_query *query, const struct query_pair *pair, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++) {
        if (g_str_equal(pair->key, parameters[i].key))
            return parameters[i].set(query, pair->value, error);
        g_string_append_printf(known, " %s", parameters[i].key);
    }
    for (enum label label = 0; label < LABEL_CONFIGURED; label++) {
        if (g_str_equal(pair->key, label_name(&(struct label_schema){0}, label)))
            return set_filter(query, label, pair->value, error);
        g_string_append_printf(known, " %s", label_name(&(struct label_schema){0}, label));
    }
    return FAIL(error, "unknown key; the keys are:%s", known->str);
}

bool profile_query_parse(struct profile_query *query, const struct query_pair *pairs, size_t count,
                         GError **error)
{
    *query = (struct profile_query){0};
    for (size_t i = 0; i < count; i++) {
        if (!set_pair(query, &pairs[i], error)) {
            g_prefix_error(error, "%s: ", pairs[i].key);
            return false;
        }
    }
    if (!query->duration_ns)
        query->duration_ns = DEFAULT_DURATION_NS;
    return true;
}

void profile_query_clear(struct profile_query *query)
{
    for (enum label label = 0; label < LABEL_COUNT; label++)
        g_strfreev(query->filter.accepted[label]);
}

bool query_reserves(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++)
        if (g_str_equal(name, parameters[i].key))
            return true;
    return false;
}
