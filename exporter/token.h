/* A secret that is kept in a file of one line. Errors name the file, and never quote it. */
#pragma once

#include <glib.h>

#define MAX_TOKEN_FILE_BYTES 8192

/* The line without a byte order mark or the white space around it, or NULL. The caller frees it. */
char *token_read(const char *path, GError **error);
