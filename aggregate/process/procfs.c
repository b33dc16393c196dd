#include "aggregate/process/procfs.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bpf/clock.h"

GArray *procfs_list(void)
{
    GArray *pids = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
    for (const char *name = NULL; proc && (name = g_dir_read_name(proc));) {
        uint32_t pid = (uint32_t)g_ascii_strtoull(name, NULL, 10);
        if (pid)
            g_array_append_val(pids, pid);
    }
    return pids;
}

bool procfs_has_ended(uint32_t pid)
{
    return kill((pid_t)pid, 0) && errno == ESRCH;
}

char *procfs_read(uint32_t pid, const char *name, size_t *size)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/%s", pid, name);
    char *contents = NULL;
    g_file_get_contents(path, &contents, size, NULL);
    return contents;
}

bool procfs_read_stat(uint32_t pid, struct procfs_stat *stat)
{
    enum { STATE = 3, STARTED = 22, CODE_START = 26, CODE_END = 27, STACK_START = 28 };
    g_autofree char *text = procfs_read(pid, "stat", NULL);
    const char *field = text ? strrchr(text, ')') : NULL; /* the name may hold anything */
    uint64_t values[STACK_START + 1];
    for (int i = STATE; i <= STACK_START; i++) {
        field = field ? strchr(field + 1, ' ') : NULL;
        if (!field)
            return false;
        values[i] = g_ascii_strtoull(field, NULL, 10);
    }
    *stat = (struct procfs_stat){(int64_t)values[STARTED] * (SECOND_NS / sysconf(_SC_CLK_TCK)),
                                 values[CODE_START], values[CODE_END], values[STACK_START]};
    return true;
}

struct procfs_memory procfs_own_memory(void)
{
    g_autofree char *text = procfs_read((uint32_t)getpid(), "statm", NULL);
    char *at = text ? text : "";
    size_t virtual_bytes = g_ascii_strtoull(at, &at, 10) * (size_t)getpagesize();
    return (struct procfs_memory){virtual_bytes,
                                  g_ascii_strtoull(at, NULL, 10) * (size_t)getpagesize()};
}

char *procfs_own_fd_path(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    return g_file_read_link(link, NULL);
}

/* The last number on the line that starts with `key`. The kernel escapes newlines in the name. */
static bool last_number_of(const char *status, const char *key, uint32_t *number)
{
    const char *line = status ? strstr(status, key) : NULL;
    const char *tab = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;
    if (tab)
        *number = (uint32_t)g_ascii_strtoull(tab, NULL, 10);
    return tab;
}

bool procfs_read_identity(uint32_t pid, struct procfs_identity *identity)
{
    g_autofree char *status = procfs_read(pid, "status", NULL);
    return last_number_of(status, "\nNSpid:", &identity->own_pid) &&
           last_number_of(status, "\nUid:", &identity->file_uid);
}

/* "start-end rwxp offset major:minor inode   path" */
static bool parse_mapping(char *line, struct mapping_report *report)
{
    char *at = line;
    report->start = g_ascii_strtoull(at, &at, 16);
    report->end = g_ascii_strtoull(at + 1, &at, 16);
    if (at[3] != 'x')
        return false;
    report->file_offset = g_ascii_strtoull(at + 5, &at, 16);
    unsigned major = (unsigned)g_ascii_strtoull(at, &at, 16);
    unsigned minor = (unsigned)g_ascii_strtoull(at + 1, &at, 16);
    report->device = makedev(major, minor);
    report->inode = g_ascii_strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = 0;
    report->path = at + strspn(at, " ");
    return true;
}

bool procfs_read_maps(uint32_t pid, procfs_mapping_fn *visit, void *context)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    struct mapping_report report = {0};
    while (getline(&line, &capacity, maps) > 0)
        if (parse_mapping(line, &report))
            visit(context, &report);
    free(line);
    return !fclose(maps);
}

bool procfs_read_memory(uint32_t pid, uint64_t address, void *out, size_t size)
{
    struct iovec local = {out, size};
    struct iovec remote = {(void *)address, size};
    return process_vm_readv((pid_t)pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}
