/* A command line that one table drives: parsing, defaults and --help. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum { EXIT_BAD_FLAG = 2 };

/* Each program defines its own. */
struct options;

struct flag {
    const char *name;          /* without the dashes */
    const char *argument;      /* NULL for a switch */
    const char *default_value; /* set last, if the flag was not given; may be NULL */
    bool (*set)(struct options *options, const char *value, GError **error);
    const char *help;
};

struct flag_table {
    const char *summary; /* for --help */
    const struct flag *flags;
    size_t count;
};

/* Adds --log.level, and --help and --version, which print and exit. The error names the flag. */
bool flags_parse(const struct flag_table *own, struct options *options, int argc, char **argv,
                 GError **error);
