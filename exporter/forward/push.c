#include "exporter/forward/push.h"

/* The names and values that a scraper would give this series. */
static json_t *label_list(const struct options *options, const struct parcel *parcel)
{
    const char *service = json_string_value(json_object_get(parcel->labels, "service"));
    const char *node = json_string_value(json_object_get(parcel->labels, "node"));
    json_auto_t *labels = json_pack("{ssssss}", "__name__", "process_cpu", "service_name",
                                    service && *service ? service : "host", "instance",
                                    node ? node : options->from.instance);
    json_object_update(labels, parcel->labels);
    json_object_update(labels, options->labels);

    json_t *list = json_array();
    for (void *at = json_object_iter(labels); at; at = json_object_iter_next(labels, at))
        if (json_string_length(json_object_iter_value(at)))
            json_array_append_new(list, json_pack("{sssO}", "name", json_object_iter_key(at),
                                                  "value", json_object_iter_value(at)));
    return list;
}

bool push_profile(struct endpoint *store, const struct options *options,
                  const struct parcel *parcel, GBytes *profile, GError **error)
{
    bool is_parca = options->destination == TO_PARCA;
    g_autofree char *encoded =
        g_base64_encode(g_bytes_get_data(profile, NULL), g_bytes_get_size(profile));
    json_t *labels = label_list(options, parcel);
    json_auto_t *request = json_pack("{s[{sos[{ss}]}]}", "series", "labels",
                                     is_parca ? json_pack("{so}", "labels", labels) : labels,
                                     "samples", "rawProfile", encoded);
    if (is_parca) /* addresses are relative to their files */
        json_object_set_new(request, "normalized", json_true());
    g_autofree char *json = json_dumps(request, JSON_COMPACT);
    const char *path = is_parca ? "/api/profiles/writeraw" : "/push.v1.PusherService/Push";
    g_autoptr(GBytes) reply = endpoint_request(store, path, json, error);
    return reply;
}
