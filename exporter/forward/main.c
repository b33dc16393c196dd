#include "exporter/forward/forwarder.h"
#include "exporter/log.h"
#include "exporter/stop.h"

int main(int argc, char **argv)
{
    g_set_prgname("pprof_forward");
    log_start(G_LOG_LEVEL_INFO);
    stop_block_signals();
    struct options options;
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    if (!options_parse(&options, argc, argv, &error))
        status = EXIT_BAD_FLAG;
    else if (!forwarder_run(&options, &error))
        status = endpoint_error_is_final(error) ? EXIT_BAD_FLAG : EXIT_FAILURE;
    if (error)
        g_critical("%s", error->message);
    options_clear(&options);
    return status;
}
