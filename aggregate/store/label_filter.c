#include "aggregate/store/label_filter.h"

static GHashTable *stored_values(const struct catalog *catalog, enum label label, GStrv values)
{
    GHashTable *set = g_hash_table_new(NULL, NULL);
    for (; *values; values++) {
        uint32_t stored = 0;
        if (**values)
            stored = label_is_numeric(label) ? (uint32_t)g_ascii_strtoull(*values, NULL, 10) + 1
                                             : catalog_find_string(catalog, *values);
        if (stored || !**values)
            g_hash_table_add(set, GUINT_TO_POINTER(stored));
    }
    return set;
}

void label_matcher_init(struct label_matcher *matcher, const struct catalog *catalog,
                        const struct label_filter *filter)
{
    *matcher = (struct label_matcher){catalog, filter,
                                      .verdicts = g_new0(uint32_t, catalog->label_sets.id_limit),
                                      .matched = g_array_new(false, false, sizeof(uint32_t))};
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if (filter->accepted[label])
            matcher->accepted[label] = stored_values(catalog, label, filter->accepted[label]);
}

void label_matcher_clear(struct label_matcher *matcher)
{
    for (enum label label = 0; label < LABEL_COUNT; label++)
        g_clear_pointer(&matcher->accepted[label], g_hash_table_unref);
    g_free(matcher->verdicts);
    g_array_unref(matcher->matched);
}

void label_matcher_judge(struct label_matcher *matcher, uint32_t labels)
{
    const struct label_set *set = catalog_labels(matcher->catalog, labels);
    matcher->verdicts[labels] = 1;
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if (matcher->accepted[label] &&
            !g_hash_table_contains(matcher->accepted[label], GUINT_TO_POINTER(set->values[label])))
            return;
    g_array_append_val(matcher->matched, labels);
    matcher->verdicts[labels] += matcher->matched->len;
}

char *label_set_text(const struct catalog *catalog, const struct label_set *set, enum label label)
{
    uint32_t value = set->values[label];
    return value && label_is_numeric(label) ? g_strdup_printf("%u", value - 1)
                                            : g_strdup(catalog_string(catalog, value));
}

GStrv label_values_split(const char *text)
{
    g_autoptr(GStrvBuilder) values = g_strv_builder_new();
    g_autoptr(GString) current = g_string_new(NULL);
    for (;; text++) {
        if (*text == '\\' && (text[1] == ',' || text[1] == '\\')) {
            g_string_append_c(current, *++text);
        } else if (*text && *text != ',') {
            g_string_append_c(current, *text);
        } else {
            g_strv_builder_add(values, current->str);
            g_string_truncate(current, 0);
            if (!*text)
                return g_strv_builder_end(values);
        }
    }
}

char *label_values_join(const char *const *values)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; values[i]; i++) {
        if (i)
            g_string_append_c(text, ',');
        for (const char *at = values[i]; *at; at++) {
            if (*at == ',' || *at == '\\')
                g_string_append_c(text, '\\');
            g_string_append_c(text, *at);
        }
    }
    return g_string_free(text, false);
}

char *label_set_values(const struct catalog *catalog, uint32_t labels,
                       const struct label_list *list)
{
    g_auto(GStrv) values = g_new0(char *, list->count + 1);
    for (unsigned i = 0; i < list->count; i++)
        values[i] = label_set_text(catalog, catalog_labels(catalog, labels), list->labels[i]);
    return label_values_join((const char *const *)values);
}
