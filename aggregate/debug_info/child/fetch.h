/* Fetches debug files from the debuginfod servers that the environment names, into its cache. */
#pragma once

/* A descriptor of the file with this build ID, or -1. It may take minutes. */
int fetch_debug_file(const char *build_id_hex);
