#include "exporter/options.h"

#include <grp.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "aggregate/process/debug_file.h"
#include "aggregate/process/procfs.h"
#include "bpf/error.h"
#include "exporter/listener.h"
#include "exporter/profile/query.h"
#include "exporter/quantity.h"
#include "exporter/token.h"

#define DEFAULT_ADDRESS "127.0.0.1:6464"
#define MIN_MEMORY_LIMIT_BYTES ((size_t)32 << 20)

static bool set_listen_address(struct options *options, const char *value, GError **error)
{
    return listen_address_parse(value, options->http.addresses, error);
}

static bool use_systemd_socket(struct options *options, const char *value G_GNUC_UNUSED,
                               GError **error)
{
    bool is_repeated = options->is_activated;
    options->is_activated = true;
    return is_repeated || listen_addresses_inherit(options->http.addresses, error);
}

static bool set_socket_group(struct options *options, const char *value, GError **error)
{
    const struct group *group = getgrnam(value);
    uint64_t number = group ? group->gr_gid : 0;
    if (!group && !parse_integer(value, 0, ANY_GROUP - 1, &number, NULL))
        return FAIL(error, "there is no group '%s'", value);
    options->http.socket_group = (gid_t)number;
    return true;
}

static bool set_token(struct options *options, const char *value, GError **error)
{
    g_free(options->http.access.token);
    options->http.access.token = token_read(value, error);
    return options->http.access.token;
}

static bool read_file(const char *path, char **contents, GError **error)
{
    g_clear_pointer(contents, g_free);
    return g_file_get_contents(path, contents, NULL, error);
}

static bool set_certificate(struct options *options, const char *value, GError **error)
{
    return read_file(value, &options->http.tls.certificate, error);
}

static bool set_key(struct options *options, const char *value, GError **error)
{
    return read_file(value, &options->http.tls.key, error);
}

static bool set_timeout(struct options *options, const char *value, GError **error)
{
    return parse_duration(value, &options->http.timeout_ns, error) &&
           (options->http.timeout_ns >= SECOND_NS || FAIL(error, "'%s' is less than 1s", value));
}

static bool allow_unauthenticated(struct options *options, const char *value G_GNUC_UNUSED,
                                  GError **error G_GNUC_UNUSED)
{
    options->http.access.allow_unauthenticated = true;
    return true;
}

static bool set_frequency(struct options *options, const char *value, GError **error)
{
    uint64_t frequency = 0;
    bool valid = parse_integer(value, 1, 1000, &frequency, error);
    options->collector.sampler.frequency_hz = (unsigned)frequency;
    return valid;
}

/* Sets each of `chosen` to whether the comma-separated `value` has the word that goes with it. */
static bool choose_words(const char *value, const char *words, bool *const *chosen, size_t count,
                         GError **error)
{
    g_auto(GStrv) known = g_strsplit(words, ",", -1);
    g_auto(GStrv) given = g_strsplit(value, ",", -1);
    for (char **word = given; *word; word++)
        if (!g_strv_contains((const char *const *)known, g_strstrip(*word)))
            return FAIL(error, "'%s' is not one of %s", *word, words);
    for (size_t i = 0; i < count; i++)
        *chosen[i] = g_strv_contains((const char *const *)given, known[i]);
    return true;
}

static bool set_stacks(struct options *options, const char *value, GError **error)
{
    struct sampler_options *sampler = &options->collector.sampler;
    bool *const halves[] = {&sampler->user_stacks, &sampler->kernel_stacks};
    return choose_words(value, "user,kernel", halves, G_N_ELEMENTS(halves), error) &&
           (*value || FAIL(error, "give user, kernel or both"));
}

static bool set_labels(struct options *options, const char *value, GError **error)
{
    struct pipeline_options *pipeline = &options->collector.pipeline;
    bool *const labels[] = {&pipeline->label_tid, &pipeline->label_thread, &pipeline->label_cpu};
    bool valid = choose_words(value, "tid,thread,cpu", labels, G_N_ELEMENTS(labels), error);
    options->collector.sampler.label_thread = pipeline->label_tid || pipeline->label_thread;
    return valid;
}

static bool add_fixed_label(struct options *options, const char *value, GError **error)
{
    return label_schema_add(&options->collector.pipeline.labels, value, false, query_reserves,
                            error);
}

static bool add_environment_label(struct options *options, const char *value, GError **error)
{
    return label_schema_add(&options->collector.pipeline.labels, value, true, query_reserves,
                            error);
}

static bool has_room_for_target(unsigned count, GError **error)
{
    return count < MAX_TARGETS || FAIL(error, "it can be given at most %d times", MAX_TARGETS);
}

static bool add_pid(struct options *options, const char *value, GError **error)
{
    GArray *pids = options->collector.sampler.pids;
    uint64_t number = 0;
    if (!has_room_for_target(pids->len, error) ||
        !parse_integer(value, 1, INT32_MAX, &number, error))
        return false;
    uint32_t pid = (uint32_t)number;
    if (procfs_has_ended(pid))
        return FAIL(error, "there is no process %u", pid);
    g_array_append_val(pids, pid);
    return true;
}

static bool add_cgroup(struct options *options, const char *value, GError **error)
{
    static const char *const roots[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/"};
    GPtrArray *cgroups = options->collector.sampler.cgroups;
    if (!has_room_for_target(cgroups->len, error))
        return false;
    for (size_t i = 0; *value && i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *path = g_build_filename(roots[i], value, NULL);
        struct statfs system;
        if (g_file_test(path, G_FILE_TEST_IS_DIR) && !statfs(path, &system) &&
            system.f_type == CGROUP2_SUPER_MAGIC) {
            g_ptr_array_add(cgroups, g_steal_pointer(&path));
            return true;
        }
    }
    return FAIL(error,
                "'%s' is not a cgroup of the unified (v2) hierarchy; give its directory, or its "
                "path as the 0:: line of /proc/PID/cgroup shows it",
                value);
}

static bool add_comm(struct options *options, const char *value, GError **error)
{
    GPtrArray *comms = options->collector.sampler.comms;
    if (!has_room_for_target(comms->len, error))
        return false;
    g_ptr_array_add(comms, g_strdup(value));
    return *value || FAIL(error, "the name is empty");
}

static bool set_retention(struct options *options, const char *value, GError **error)
{
    return parse_duration(value, &options->collector.pipeline.retention_ns, error);
}

static bool set_memory_limit(struct options *options, const char *value, GError **error)
{
    size_t *limit = &options->collector.pipeline.memory_limit_bytes;
    return parse_size(value, limit, error) &&
           (*limit >= MIN_MEMORY_LIMIT_BYTES || FAIL(error, "'%s' is less than 32MiB", value));
}

static bool add_debug_directory(struct options *options, const char *value, GError **error)
{
    g_ptr_array_add(options->collector.pipeline.debug_directories,
                    g_canonicalize_filename(value, NULL));
    return g_str_equal(value, DEFAULT_DEBUG_DIRECTORY) || g_file_test(value, G_FILE_TEST_IS_DIR) ||
           FAIL(error, "'%s' is not a directory", value);
}

static bool add_debuginfod(struct options *options, const char *value, GError **error)
{
    char **urls = &options->collector.pipeline.debuginfod_urls;
    g_autofree char *before = *urls;
    *urls = before ? g_strjoin(" ", before, value, NULL) : g_strdup(value);
    return g_regex_match_simple("^\\s*(https?://\\S+\\s*)+$", value, G_REGEX_RAW, 0) ||
           FAIL(error, "'%s' is not an http:// or https:// URL", value);
}

static bool set_debuginfod_cache(struct options *options, const char *value, GError **error)
{
    char **directory = &options->collector.pipeline.debuginfod_cache;
    g_free(*directory);
    *directory = g_canonicalize_filename(value, NULL);
    return *value || FAIL(error, "the name is empty");
}

static bool assume_usercopy_fix(struct options *options, const char *value G_GNUC_UNUSED,
                                GError **error G_GNUC_UNUSED)
{
    options->assume_usercopy_fix = true;
    return true;
}

static const struct flag flags[] = {
    {"web.listen-address", "ADDRESS", NULL, set_listen_address,
     "HOST:PORT, :PORT, [::1]:PORT or unix:PATH; repeatable (default: " DEFAULT_ADDRESS ")"},
    {"web.systemd-socket", NULL, NULL, use_systemd_socket, "Listen on a socket unit's sockets"},
    {"web.socket-group", "GROUP", NULL, set_socket_group, "Let this group use a unix:PATH"},
    {"web.bearer-token-file", "FILE", NULL, set_token,
     "Require this token, as a bearer token or a password"},
    {"web.tls-cert-file", "FILE", NULL, set_certificate, "Serve HTTPS with this PEM chain"},
    {"web.tls-key-file", "FILE", NULL, set_key, "The certificate's PEM key"},
    {"web.timeout", "DURATION", "90s", set_timeout,
     "How long a client has to send a request, or to read a reply"},
    {"web.allow-unauthenticated", NULL, NULL, allow_unauthenticated,
     "Show profiles to anyone who can connect"},
    {"sample.frequency", "HZ", "19", set_frequency, "Samples a second on each CPU, 1 to 1000"},
    {"sample.stacks", "HALVES", "user,kernel", set_stacks, "Which halves of a stack to collect"},
    {"sample.labels", "LABELS", NULL, set_labels, "Extra labels: any of tid,thread,cpu"},
    {"target.pid", "PID", NULL, add_pid, "Sample this process and its descendants; repeatable"},
    {"target.cgroup", "PATH", NULL, add_cgroup, "Sample this cgroup and those in it; repeatable"},
    {"target.comm", "NAME", NULL, add_comm, "Sample processes of this name; repeatable"},
    {"label", "KEY=VALUE", NULL, add_fixed_label, "Give every sample this label; repeatable"},
    {"label.env", "KEY=VARIABLE", NULL, add_environment_label,
     "Take a label from each process's environment; repeatable"},
    {"history.retention", "DURATION", "1h", set_retention, "How far back profiles reach"},
    {"memory.limit", "SIZE", "256MiB", set_memory_limit,
     "Shed caches and old history to stay within this"},
    {"symbols.debug-dir", "DIRECTORY", DEFAULT_DEBUG_DIRECTORY, add_debug_directory,
     "Where this host keeps debug files; repeatable"},
    {"symbols.debuginfod", "URL", NULL, add_debuginfod,
     "Fetch missing debug files from this server; repeatable"},
    {"symbols.debuginfod-cache", "DIRECTORY", "/var/cache/pprof_exporter", set_debuginfod_cache,
     "Where fetched debug files are kept"},
    {"kernel.assume-usercopy-fix", NULL, NULL, assume_usercopy_fix,
     "Start on Linux 5.19 to 6.3 whose vendor added commit d319f344561d"},
};

static const struct flag_table table = {
    "Samples this host's CPUs with eBPF, and serves pprof profiles at /debug/pprof/profile.\n"
    "`pprof_exporter inspect --help` tells how to find out why a stack is broken.",
    flags,
    G_N_ELEMENTS(flags),
};

bool options_parse(struct options *options, int argc, char **argv, GError **error)
{
    *options = (struct options){
        .collector.sampler = {.pids = g_array_new(false, false, sizeof(uint32_t)),
                              .cgroups = g_ptr_array_new_with_free_func(g_free),
                              .comms = g_ptr_array_new_with_free_func(g_free)},
        .collector.pipeline.debug_directories = g_ptr_array_new_with_free_func(g_free),
        .http.addresses = g_array_new(false, false, sizeof(struct listen_address)),
        .http.socket_group = ANY_GROUP,
    };
    if (!flags_parse(&table, options, argc, argv, error))
        return false;
    options->http.memory_limit_bytes = options->collector.pipeline.memory_limit_bytes;
    return (options->http.addresses->len || set_listen_address(options, DEFAULT_ADDRESS, error)) &&
           http_options_check(&options->http, error);
}

void options_clear(struct options *options)
{
    g_array_unref(options->collector.sampler.pids);
    g_ptr_array_unref(options->collector.sampler.cgroups);
    g_ptr_array_unref(options->collector.sampler.comms);
    g_ptr_array_unref(options->collector.pipeline.debug_directories);
    label_schema_clear(&options->collector.pipeline.labels);
    g_free(options->collector.pipeline.debuginfod_urls);
    g_free(options->collector.pipeline.debuginfod_cache);
    g_array_unref(options->http.addresses);
    g_free(options->http.access.token);
    g_free(options->http.tls.certificate);
    g_free(options->http.tls.key);
}
