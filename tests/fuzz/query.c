/* The input is decoded keys and values in turn, each ended by a NUL. Every path reads it. */
#include "exporter/profile/query.h"

#include "tests/fuzz/fuzz.h"

#define MAX_PAIRS 8

/* What discovery writes for a value must select that value again. */
static void check_round_trip(const char *value)
{
    g_autofree char *text = query_filter_text(value);
    g_auto(GStrv) values = label_values_split(text);
    g_assert(*values);
    for (char **one = values; *one; one++)
        g_assert_cmpstr(*one, ==, value);
}

static bool read_query(enum query_path path, const struct request *request)
{
    static const struct label_schema schema = {1, {{"team", "TEAM", true}}};
    g_autoptr(GError) error = NULL;
    struct query query;
    struct time_range range = {0};
    bool is_valid = query_parse(&query, path, &schema, request, &error) &&
                    query_range(&query, 1000 * SECOND_NS, &range, &error);
    g_assert(is_valid == !error);
    g_assert(!is_valid || range.from_ns <= range.until_ns);
    query_clear(&query);
    return is_valid;
}

bool fuzz(struct cursor input)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    struct query_pair pairs[MAX_PAIRS];
    struct request request = {.query = pairs};
    while (cursor_left(&input) && request.query_count < MAX_PAIRS) {
        char *key = fuzz_text(&input);
        char *value = fuzz_text(&input);
        g_ptr_array_add(texts, key);
        g_ptr_array_add(texts, value);
        check_round_trip(value);
        if (g_hash_table_add(keys, key))
            pairs[request.query_count++] = (struct query_pair){key, value};
    }
    bool is_valid = read_query(QUERY_PROFILE, &request);
    is_valid |= read_query(QUERY_TIMELINE, &request);
    is_valid |= read_query(QUERY_DISCOVERY, &request);
    return is_valid;
}
