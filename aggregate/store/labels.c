#include "aggregate/store/labels.h"

#include "bpf/error.h"

static bool check_label(const struct label_schema *schema, const char *name, const char *text,
                        bool (*is_reserved)(const char *name), GError **error)
{
    if (!g_regex_match_simple("^(?!__)[a-zA-Z_]\\w{0,63}\\z", name, G_REGEX_RAW, 0))
        return FAIL(error,
                    "'%s' is not a label name: up to 64 letters, digits and underscores, that "
                    "start with neither a digit nor two underscores",
                    name);
    if (label_find(schema, name) != LABEL_COUNT || is_reserved(name))
        return FAIL(error, "the name '%s' is taken by a label or a query key", name);
    if (!*text || strlen(text) > MAX_STRING_LENGTH || !g_utf8_validate(text, -1, NULL))
        return FAIL(error, "give '%s' 1 to %d bytes of UTF-8", name, MAX_STRING_LENGTH);
    return schema->configured_count < MAX_CONFIGURED_LABELS ||
           FAIL(error, "at most %d labels can be configured", MAX_CONFIGURED_LABELS);
}

bool label_schema_add(struct label_schema *schema, const char *assignment, bool is_from_environment,
                      bool (*is_reserved)(const char *name), GError **error)
{
    g_auto(GStrv) parts = g_strsplit(assignment, "=", 2);
    if (g_strv_length(parts) != 2)
        return FAIL(error, "'%s' is not KEY=%s", assignment,
                    is_from_environment ? "VARIABLE" : "VALUE");
    if (!check_label(schema, parts[0], parts[1], is_reserved, error))
        return false;
    schema->configured[schema->configured_count++] =
        (struct configured_label){g_strdup(parts[0]), g_strdup(parts[1]), is_from_environment};
    return true;
}

void label_schema_clear(struct label_schema *schema)
{
    for (unsigned i = 0; i < schema->configured_count; i++) {
        g_free(schema->configured[i].name);
        g_free(schema->configured[i].text);
    }
    schema->configured_count = 0;
}

const char *label_name(const struct label_schema *schema, enum label label)
{
    static const char *const built_in[] = {
#define X(constant, name, is_numeric) #name,
        BUILT_IN_LABELS(X)
#undef X
    };
    return label < LABEL_CONFIGURED ? built_in[label]
                                    : schema->configured[label - LABEL_CONFIGURED].name;
}

enum label label_find(const struct label_schema *schema, const char *name)
{
    for (enum label label = 0; label < label_schema_end(schema); label++)
        if (g_str_equal(name, label_name(schema, label)))
            return label;
    return LABEL_COUNT;
}
