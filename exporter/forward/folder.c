#include "exporter/forward/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "bpf/error.h"

/* One name for all, so that crashes leave no litter. */
#define PARTIAL ".partial"

static bool take(struct folder *folder, GError **error)
{
    if (!g_mkdir_with_parents(folder->path, 0700))
        folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd >= 0 && !flock(folder->fd, LOCK_EX | LOCK_NB))
        return true;
    return errno == EWOULDBLOCK ? FAIL(error, "another pprof_forward is using %s", folder->path)
                                : FAIL(error, "cannot use %s: %s", folder->path, g_strerror(errno));
}

struct folder *folder_open(const char *path, GError **error)
{
    struct folder *folder = g_new(struct folder, 1);
    *folder = (struct folder){g_strdup(path), -1};
    if (!take(folder, error))
        g_clear_pointer(&folder, folder_free);
    return folder;
}

void folder_free(struct folder *folder)
{
    if (!folder)
        return;
    if (folder->fd >= 0)
        close(folder->fd);
    g_free(folder->path);
    g_free(folder);
}

static bool write_all(int fd, const char *bytes, size_t size)
{
    while (size) {
        ssize_t written = write(fd, bytes, size);
        if (written < 0)
            return false;
        bytes += written;
        size -= (size_t)written;
    }
    return true;
}

int folder_replace(const struct folder *folder, const char *name, const void *bytes, size_t size,
                   GError **error)
{
    unlinkat(folder->fd, PARTIAL, 0);
    int fd = openat(folder->fd, PARTIAL, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
    if (fd >= 0 && write_all(fd, bytes, size) && !fdatasync(fd) &&
        !renameat(folder->fd, PARTIAL, folder->fd, name))
        return fd;
    (void)FAIL(error, "cannot write %s/%s: %s", folder->path, name, g_strerror(errno));
    unlinkat(folder->fd, PARTIAL, 0);
    if (fd >= 0)
        close(fd);
    return -1;
}
