#include "exporter/forward/source.h"

#include <inttypes.h>

#include "bpf/clock.h"
#include "bpf/error.h"

#define TIME_FORMAT "%" PRId64 ".%09" PRId64
#define TIME_PARTS(time_ns) (time_ns) / SECOND_NS, (time_ns) % SECOND_NS

static bool read_time(const json_t *timeline, const char *key, int64_t *time_ns)
{
    const char *text = json_string_value(json_object_get(timeline, key));
    if (!text || !g_regex_match_simple("^[0-3]?\\d{1,9}\\.\\d{9}\\z", text, G_REGEX_RAW, 0))
        return false;
    char *point = NULL;
    *time_ns = g_ascii_strtoll(text, &point, 10) * SECOND_NS;
    *time_ns += g_ascii_strtoll(point + 1, NULL, 10);
    return true;
}

static bool read_piece(const json_t *timeline, struct piece *piece)
{
    int64_t from_ns = 0;
    json_t *all_series = json_object_get(timeline, "series");
    if (!read_time(timeline, "from", &from_ns) || !read_time(timeline, "until", &piece->until_ns) ||
        !read_time(timeline, "oldest", &piece->oldest_ns) || !json_is_array(all_series))
        return false;
    for (size_t i = 0; i < json_array_size(all_series); i++) {
        json_t *series = json_array_get(all_series, i);
        const char *query = json_string_value(json_object_get(series, "query"));
        if (!query)
            return false;
        json_t *labels = json_object();
        json_object_update(labels, json_object_get(series, "labels"));
        json_object_update(labels, json_object_get(timeline, "labels"));
        g_queue_push_tail(&piece->parcels, parcel_new(from_ns, piece->until_ns, query, labels));
    }
    return true;
}

bool source_plan(struct endpoint *source, const char *by, int64_t from_ns, int64_t until_ns,
                 struct piece *piece, GError **error)
{
    *piece = (struct piece){.parcels = G_QUEUE_INIT};
    g_autofree char *target =
        g_strdup_printf("/debug/timeline?keep=on&by=%s&from=" TIME_FORMAT "&until=" TIME_FORMAT, by,
                        TIME_PARTS(from_ns), TIME_PARTS(until_ns));
    g_autoptr(GBytes) body = endpoint_request(source, target, NULL, error);
    if (!body)
        return false;
    json_auto_t *timeline =
        json_loadb(g_bytes_get_data(body, NULL), g_bytes_get_size(body), 0, NULL);
    return read_piece(timeline, piece) ||
           FAIL(error, "--from: the reply to /debug/timeline is not pprof_exporter's");
}

void piece_clear(struct piece *piece)
{
    g_queue_clear_full(&piece->parcels, parcel_free);
}

GBytes *source_pull(struct endpoint *source, const struct parcel *parcel, bool has_budget,
                    GError **error)
{
    g_autofree char *target = g_strdup_printf(
        "/debug/pprof/profile?from=" TIME_FORMAT "&until=" TIME_FORMAT "&budget=%s%s%s",
        TIME_PARTS(parcel->from_ns), TIME_PARTS(parcel->until_ns), has_budget ? "on" : "off",
        *parcel->query ? "&" : "", parcel->query);
    return endpoint_request(source, target, NULL, error);
}
