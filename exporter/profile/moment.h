/* Points in time, as queries give them and as replies state them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct moment {
    enum { MOMENT_UNSET, MOMENT_UNIX, MOMENT_FROM_NOW } kind;
    int64_t ns;
};

/* "1798901060", "1798901060.123456789", "2027-01-02T14:44:20Z", "-20m" or "now". */
bool moment_parse(const char *text, struct moment *moment, GError **error);

/* On the daemon's clock. One that is unset is now. */
int64_t moment_time_ns(struct moment moment, int64_t now);

/* These take a time on the daemon's clock. The caller frees the text. */
char *time_as_rfc3339(int64_t time_ns);
char *time_as_unix_seconds(int64_t time_ns); /* exact, so that it can be sent back */
