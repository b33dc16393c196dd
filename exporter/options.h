/* The daemon's command line. One table in options.c drives parsing, defaults and --help. */
#pragma once

#include "aggregate/collector.h"
#include "exporter/flags.h"
#include "exporter/http.h"

struct options {
    struct collector_options collector;
    struct http_options http;
    bool is_activated, assume_usercopy_fix;
};

/* The error names the flag. --help and --version print and exit. Clear the options even after a
 * failure. */
bool options_parse(struct options *options, int argc, char **argv, GError **error);
void options_clear(struct options *options);
