/* Numbers, durations and sizes as people type them. Errors quote the text and say what would do. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

bool parse_integer(const char *text, uint64_t least, uint64_t most, uint64_t *value,
                   GError **error);

/* "90", "90s", "1.5m", "1h30m", "250ms", "2d". More than zero, and at most ten years. */
bool parse_duration(const char *text, int64_t *duration_ns, GError **error);

/* "65536", "64MiB", "64M", "64Mi", "64MB", "0.5 GiB". Every unit is a power of 1,024. */
bool parse_size(const char *text, size_t *bytes, GError **error);
