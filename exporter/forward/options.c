#include "exporter/forward/options.h"

#include <errno.h>
#include <unistd.h>

#include "bpf/clock.h"
#include "bpf/error.h"
#include "exporter/quantity.h"
#include "exporter/token.h"

#define LABEL_NAME "(?!__)[a-zA-Z_]\\w*"

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_DOTALL, 0);
}

static bool keep_text(char **field, const char *text, GError **error)
{
    g_free(*field);
    *field = g_strdup(text);
    return *text || FAIL(error, "the value is empty");
}

static bool keep_readable_path(char **field, const char *path, GError **error)
{
    return access(path, R_OK) ? FAIL(error, "cannot read %s: %s", path, g_strerror(errno))
                              : keep_text(field, path, error);
}

static bool keep_secret_path(char **field, const char *path, GError **error)
{
    g_autofree char *secret = token_read(path, error);
    return secret && keep_text(field, path, error);
}

#define SETTER(name, keep, field)                                                                  \
    static bool name(struct options *options, const char *value, GError **error)                   \
    {                                                                                              \
        return keep(&options->field, value, error);                                                \
    }

SETTER(set_from, endpoint_options_set_url, from)
SETTER(set_from_token, keep_secret_path, from.token_file)
SETTER(set_from_ca, keep_readable_path, from.ca_file)
SETTER(set_to_token, keep_secret_path, to.token_file)
SETTER(set_username, keep_text, to.username)
SETTER(set_password, keep_secret_path, to.password_file)
SETTER(set_to_ca, keep_readable_path, to.ca_file)
SETTER(set_certificate, keep_readable_path, to.certificate_file)
SETTER(set_key, keep_readable_path, to.key_file)
SETTER(set_state_directory, keep_text, state_directory)

static bool choose(struct options *options, enum destination destination, GError **error)
{
    if (options->destination)
        return FAIL(error, "give one destination, and run another pprof_forward for each further");
    options->destination = destination;
    return true;
}

static bool set_directory(struct options *options, const char *value, GError **error)
{
    return choose(options, TO_DIRECTORY, error) && keep_text(&options->directory, value, error);
}

static bool set_parca(struct options *options, const char *value, GError **error)
{
    return choose(options, TO_PARCA, error) && endpoint_options_set_url(&options->to, value, error);
}

static bool set_pyroscope(struct options *options, const char *value, GError **error)
{
    return choose(options, TO_PYROSCOPE, error) &&
           endpoint_options_set_url(&options->to, value, error);
}

static bool add_header(struct options *options, const char *value, GError **error)
{
    if (!matches("^[\\w-]+: *[!-~][ -~]*\\z", value))
        return FAIL(error, "give it as 'NAME: VALUE', on one line");
    g_ptr_array_add(options->to.headers, g_strdup(value));
    return true;
}

static bool set_max_size(struct options *options, const char *value, GError **error)
{
    return parse_size(value, &options->max_directory_bytes, error) &&
           (options->max_directory_bytes >= 16 << 10 || FAIL(error, "give at least 16KiB"));
}

static bool set_by(struct options *options, const char *value, GError **error)
{
    g_auto(GStrv) names = g_regex_split_simple("\\s*,\\s*", value, G_REGEX_RAW, 0);
    g_free(options->by);
    options->by = g_strjoinv(",", names);
    return matches("^(" LABEL_NAME "(," LABEL_NAME ")*)?\\z", options->by) ||
           FAIL(error, "'%s' is not a list of labels, such as service,pod", value);
}

static bool add_label(struct options *options, const char *value, GError **error)
{
    if (!matches("^" LABEL_NAME "=", value) || !g_utf8_validate(value, -1, NULL))
        return FAIL(error, "'%s' is not KEY=VALUE, with a key of letters, digits and underscores",
                    value);
    g_auto(GStrv) parts = g_strsplit(value, "=", 2);
    json_object_set_new(options->labels, parts[0], json_string(parts[1]));
    return true;
}

static bool set_interval(struct options *options, const char *value, GError **error)
{
    return parse_duration(value, &options->interval_ns, error) &&
           (options->interval_ns >= 100 * MILLISECOND_NS || FAIL(error, "give at least 100ms"));
}

static bool set_timeout(struct options *options, const char *value, GError **error)
{
    return parse_duration(value, &options->timeout_ns, error) &&
           ((options->timeout_ns >= SECOND_NS && options->timeout_ns <= 3600 * SECOND_NS) ||
            FAIL(error, "give 1s to 1h"));
}

static const struct flag flags[] = {
    {"from", "URL", "http://127.0.0.1:6464", set_from, "The exporter; also unix:PATH"},
    {"from.bearer-token-file", "FILE", NULL, set_from_token, "The exporter's token"},
    {"from.tls-ca-file", "FILE", NULL, set_from_ca, "Trust these authorities for the exporter"},
    {"to-dir", "DIRECTORY", NULL, set_directory, "Write pprof files there"},
    {"to-parca", "URL", NULL, set_parca, "Push to Parca"},
    {"to-pyroscope", "URL", NULL, set_pyroscope, "Push to Pyroscope"},
    {"to.max-size", "SIZE", "1GiB", set_max_size,
     "Remove the directory's oldest profiles to stay within this"},
    {"to.bearer-token-file", "FILE", NULL, set_to_token, "The store's token"},
    {"to.username", "NAME", NULL, set_username, "For the store's basic authentication"},
    {"to.password-file", "FILE", NULL, set_password, "The password for that"},
    {"to.header", "'NAME: VALUE'", NULL, add_header, "Send this to the store; repeatable"},
    {"to.tls-ca-file", "FILE", NULL, set_to_ca, "Trust these authorities for the store"},
    {"to.tls-cert-file", "FILE", NULL, set_certificate, "A client certificate for the store"},
    {"to.tls-key-file", "FILE", NULL, set_key, "Its key"},
    {"by", "LABELS", NULL, set_by,
     "One profile for each combination of these (default: service,namespace; none for --to-dir)"},
    {"label", "KEY=VALUE", NULL, add_label, "Give every pushed profile this label; repeatable"},
    {"interval", "DURATION", "15s", set_interval, "How much time one profile covers"},
    {"timeout", "DURATION", "30s", set_timeout, "How long one request may take"},
    {"state-dir", "DIRECTORY", NULL, set_state_directory,
     "Where a push's progress is kept (default: $STATE_DIRECTORY, or "
     "~/.local/share/pprof_forward)"},
};

static const struct flag_table table = {
    "Pulls profiles from pprof_exporter, each from the end of the last, and writes them to a\n"
    "directory or pushes them to Parca or Pyroscope.",
    flags,
    G_N_ELEMENTS(flags),
};

static bool check(const struct options *options, GError **error)
{
    const struct endpoint_options *to = &options->to;
    if (!options->destination)
        return FAIL(error, "give one of --to-dir, --to-parca and --to-pyroscope");
    if (options->destination == TO_DIRECTORY && json_object_size(options->labels))
        return FAIL(error,
                    "--label: files hold the exporter's labels only; give it to the exporter");
    if (!to->username != !to->password_file)
        return FAIL(error, "--to.username and --to.password-file go together");
    if (to->username && to->token_file)
        return FAIL(error, "give --to.bearer-token-file or --to.username, not both");
    return !to->key_file || to->certificate_file ||
           FAIL(error, "--to.tls-key-file needs --to.tls-cert-file");
}

/* Else a forgotten "https://" would send the secrets in the clear. */
static bool check_tls(const struct endpoint_options *endpoint, const char *side, GError **error)
{
    return !(endpoint->ca_file || endpoint->certificate_file) ||
           (endpoint->url && g_str_has_prefix(endpoint->url, "https:")) ||
           FAIL(error, "--%s.tls-* needs a URL that starts with https://", side);
}

/* Each pair of source and store, a tenant's header included, has progress of its own. */
static char *progress_directory(const struct options *options)
{
    const struct endpoint_options *from = &options->from;
    g_autoptr(GString) pair = g_string_new(from->socket_path ? from->socket_path : from->url);
    g_string_append_printf(pair, "\n%s\n%s",
                           options->to.socket_path ? options->to.socket_path : options->to.url,
                           options->to.username ? options->to.username : "");
    for (unsigned i = 0; i < options->to.headers->len; i++)
        if (matches("(?i)^X-Scope-OrgID:", options->to.headers->pdata[i]))
            g_string_append_printf(pair, "\n%s", (char *)options->to.headers->pdata[i]);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, pair->str, -1);
    const char *base =
        options->state_directory ? options->state_directory : g_getenv("STATE_DIRECTORY");
    return base ? g_strdup_printf("%s/%.16s", base, hash)
                : g_strdup_printf("%s/pprof_forward/%.16s", g_get_user_data_dir(), hash);
}

bool options_parse(struct options *options, int argc, char **argv, GError **error)
{
    *options = (struct options){.labels = json_object(),
                                .to.headers = g_ptr_array_new_with_free_func(g_free)};
    if (!flags_parse(&table, options, argc, argv, error))
        return false;
    if (!check(options, error) || !check_tls(&options->from, "from", error) ||
        !check_tls(&options->to, "to", error))
        return false;
    if (!options->by)
        options->by = g_strdup(options->destination == TO_DIRECTORY ? "" : "service,namespace");
    if (!options->directory)
        options->directory = progress_directory(options);
    return true;
}

void options_clear(struct options *options)
{
    endpoint_options_clear(&options->from);
    endpoint_options_clear(&options->to);
    g_free(options->directory);
    g_free(options->state_directory);
    g_free(options->by);
    json_decref(options->labels);
}
