/* A directory that this process alone writes to. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct folder {
    char *path;
    int fd; /* holds the lock */
};

/* Makes it if need be. NULL if another process has it. */
struct folder *folder_open(const char *path, GError **error);
void folder_free(struct folder *folder);

/* A reader sees the old file or the whole new one, even after a crash. Returns a descriptor for
 * writing, which the caller closes, or -1. */
int folder_replace(const struct folder *folder, const char *name, const void *bytes, size_t size,
                   GError **error);
