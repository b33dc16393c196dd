/* pprof_forward's command line. */
#pragma once

#include <jansson.h>

#include "exporter/flags.h"
#include "exporter/forward/endpoint.h"

struct options {
    struct endpoint_options from, to;
    enum destination { TO_NOWHERE, TO_DIRECTORY, TO_PARCA, TO_PYROSCOPE } destination;
    char *directory; /* for the progress file, and with TO_DIRECTORY for the profiles */
    char *state_directory;
    size_t max_directory_bytes;
    char *by;
    json_t *labels;
    int64_t interval_ns, timeout_ns;
};

/* The error names the flag. Clear the options even after a failure. */
bool options_parse(struct options *options, int argc, char **argv, GError **error);
void options_clear(struct options *options);
