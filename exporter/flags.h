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

/* The error names the flag. --help prints and exits. */
bool flags_parse(const struct flag_table *table, struct options *options, int argc, char **argv,
                 GError **error);
