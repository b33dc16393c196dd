/* Writes GLib's log messages to standard error, one line each, whatever text they quote. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* "debug", "info", "warn" or "error". */
bool log_level_parse(const char *text, GLogLevelFlags *level, GError **error);

/* Messages less severe than `level` are dropped. */
void log_start(GLogLevelFlags level);

/* Valid UTF-8 with its control characters escaped. The caller frees it. */
char *printable_text(const char *text);
