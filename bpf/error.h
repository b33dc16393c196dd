/* Errors that a person reads. They travel as a GError to whoever decides what follows. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Sets the error and evaluates to false. */
#define FAIL(error, ...)                                                                           \
    (g_set_error(error, g_quark_from_static_string("pprof_exporter"), 0, __VA_ARGS__), false)
