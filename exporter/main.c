#include <malloc.h>
#include <sys/resource.h>

#include "exporter/inspect.h"
#include "exporter/kernel_check.h"
#include "exporter/log.h"
#include "exporter/options.h"
#include "exporter/privileges.h"
#include "exporter/stop.h"

static void prepare_process(void)
{
    /* We keep a descriptor for each file that has been sampled lately. */
    struct rlimit descriptors;
    if (!getrlimit(RLIMIT_NOFILE, &descriptors)) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }

    /* Threads seldom run at once, so arenas would only strand memory. Stack copies and zlib's
     * state come and go all the time, and fresh pages for them would cost more than their use. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

static struct collector *start_collector(const struct options *options, GError **error)
{
    const struct sampler_options *sampler = &options->collector.sampler;
    if (!(options->assume_usercopy_fix || kernel_check_usercopy_fix(error)) ||
        !privileges_check(sampler, error))
        return NULL;
    struct collector *collector = collector_new(&options->collector, error);
    if (collector && !privileges_drop(sampler, error))
        g_clear_pointer(&collector, collector_free);
    if (collector)
        collector_start(collector);
    return collector;
}

static bool serve_until_stopped(struct options *options, GError **error)
{
    stop_block_signals();
    struct http_server *server = http_server_new(&options->http, error);
    struct collector *collector = server ? start_collector(options, error) : NULL;
    struct routes *routes = collector ? routes_new(&options->http.access, collector) : NULL;
    bool started = routes && http_server_start(server, routes, error);
    if (started)
        g_info("stopping on SIG%s", sigabbrev_np(stop_wait_until(INT64_MAX)));

    http_server_free(server);
    routes_free(routes);
    collector_free(collector);
    return started;
}

int main(int argc, char **argv)
{
    privileges_confine();
    g_set_prgname("pprof_exporter");
    log_start(G_LOG_LEVEL_INFO);
    if (argc > 1 && g_str_equal(argv[1], "inspect"))
        return inspect_main(argc - 1, argv + 1);
    struct options options;
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    if (!options_parse(&options, argc, argv, &error)) {
        status = EXIT_BAD_FLAG;
    } else {
        prepare_process();
        status = serve_until_stopped(&options, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    if (error)
        g_critical("%s", error->message);
    options_clear(&options);
    return status;
}
