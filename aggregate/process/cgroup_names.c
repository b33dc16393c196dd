#include "aggregate/process/cgroup_names.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "aggregate/aging_table.h"
#include "aggregate/process/procfs.h"

#define KERNFS_HANDLE_TYPE 0xfe
#define IDLE_SWEEPS 15

/* In a container that shares the host's PIDs, the host's files are under the root of process 1. */
static const char *const roots[] = {"/proc/1/root", "/"};

struct cgroup_names {
    struct aging_table paths; /* GRefStrings, by ID */
    struct aging_table pods;  /* GRefStrings "NAMESPACE/POD/CONTAINER", by container ID */
};

struct cgroup_names *cgroup_names_new(void)
{
    struct cgroup_names *names = g_new(struct cgroup_names, 1);
    aging_table_init(&names->paths, (GDestroyNotify)g_ref_string_release);
    aging_table_init(&names->pods, (GDestroyNotify)g_ref_string_release);
    return names;
}

void cgroup_names_free(struct cgroup_names *names)
{
    if (!names)
        return;
    aging_table_clear(&names->paths);
    aging_table_clear(&names->pods);
    g_free(names);
}

/* A cgroup's ID is the file handle of its directory. */
static char *path_under_mount(const char *mount, uint64_t id)
{
    g_autofree struct file_handle *handle = g_malloc(sizeof *handle + sizeof id);
    *handle = (struct file_handle){sizeof id, KERNFS_HANDLE_TYPE};
    memcpy(handle->f_handle, &id, sizeof id);
    int mount_fd = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (mount_fd < 0)
        return NULL;
    struct statfs system;
    bool is_unified = !fstatfs(mount_fd, &system) && system.f_type == CGROUP2_SUPER_MAGIC;
    int fd = is_unified ? open_by_handle_at(mount_fd, handle, O_PATH | O_CLOEXEC) : -1;
    close(mount_fd);
    if (fd < 0)
        return NULL;
    char *path = procfs_own_fd_path(fd);
    close(fd);
    return path;
}

static char *find_path(uint64_t id)
{
    static const char *const mounts[] = {"sys/fs/cgroup", "sys/fs/cgroup/unified"};
    char *path = NULL;
    for (size_t i = 0; !path && i < G_N_ELEMENTS(roots) * G_N_ELEMENTS(mounts); i++) {
        g_autofree char *mount = g_build_filename(roots[i / G_N_ELEMENTS(mounts)],
                                                  mounts[i % G_N_ELEMENTS(mounts)], NULL);
        path = path_under_mount(mount, id);
    }
    return path;
}

static char *recall(struct aging_table *table, const char *key)
{
    g_autoptr(GRefString) text =
        aging_table_find(table, key, (aging_acquire_fn *)g_ref_string_acquire);
    return g_strdup(text);
}

/* Returns `text`, which may be NULL. */
static char *remember(struct aging_table *table, const char *key, char *text)
{
    if (text)
        aging_table_add(table, key, g_ref_string_new(text));
    return text;
}

char *cgroup_names_path(struct cgroup_names *names, uint64_t id)
{
    g_autofree char *key = g_strdup_printf("%" PRIx64, id);
    char *path = recall(&names->paths, key);
    return path ? path : remember(&names->paths, key, find_path(id));
}

/* The entry of a log directory whose name ends in `suffix`, as a path. */
static char *find_log(const char *kind, const char *suffix)
{
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *path = g_build_filename(roots[i], "var/log", kind, NULL);
        g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
        for (const char *name = NULL; directory && (name = g_dir_read_name(directory));)
            if (g_str_has_suffix(name, suffix))
                return g_build_filename(path, name, NULL);
    }
    return NULL;
}

/* Kubernetes allows no underscore in a name. */
static GStrv split_log_name(const char *path, const char *suffix)
{
    const char *name = strrchr(path, '/') + 1;
    g_autofree char *stem = g_strndup(name, strlen(name) - strlen(suffix));
    return g_strsplit(stem, "_", -1);
}

/* /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log */
static char *name_by_container(const char *id)
{
    g_autofree char *suffix = g_strdup_printf("-%s.log", id);
    g_autofree char *path = find_log("containers", suffix);
    g_auto(GStrv) parts = path ? split_log_name(path, suffix) : NULL;
    return parts && g_strv_length(parts) == 3 ? g_strjoin("/", parts[1], parts[0], parts[2], NULL)
                                              : NULL;
}

/* /var/log/pods/NAMESPACE_POD_UID/CONTAINER, which tells the container if there is only one. */
static char *name_by_pod(const char *uid)
{
    g_autofree char *suffix = g_strconcat("_", uid, NULL);
    g_autofree char *path = find_log("pods", suffix);
    g_auto(GStrv) parts = path ? split_log_name(path, suffix) : NULL;
    if (!parts || g_strv_length(parts) != 2)
        return NULL;
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    g_autofree char *first = directory ? g_strdup(g_dir_read_name(directory)) : NULL;
    return g_strjoin("/", parts[0], parts[1], first && !g_dir_read_name(directory) ? first : NULL,
                     NULL);
}

struct pod_names cgroup_names_pod(struct cgroup_names *names, const struct cgroup_facts *facts)
{
    const char *id = facts->container_id;
    if (!facts->pod_uid || !id)
        return (struct pod_names){0};
    g_autofree char *joined = recall(&names->pods, id);
    joined = joined ? joined : remember(&names->pods, id, name_by_container(id));
    joined = joined ? joined : name_by_pod(facts->pod_uid);
    if (!joined)
        return (struct pod_names){0};
    g_autofree char **parts = g_strsplit(joined, "/", 3);
    return (struct pod_names){parts[0], parts[1], parts[2]};
}

void cgroup_names_sweep(struct cgroup_names *names)
{
    aging_table_sweep(&names->paths, IDLE_SWEEPS);
    aging_table_sweep(&names->pods, IDLE_SWEEPS);
}
