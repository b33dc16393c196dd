#include "aggregate/process/process_labels.h"

#include <inttypes.h>
#include <unistd.h>

#include "aggregate/aging_table.h"
#include "aggregate/process/cgroup_names.h"
#include "aggregate/process/procfs.h"

#define SHORT_ID_LENGTH 12

/* BPF shows a move in the unified hierarchy at once. Nothing shows one in a hierarchy of version 1,
 * or the kubelet's naming of a new container. */
#define VERSION_1_LIFE_NS (5 * SECOND_NS)
#define UNNAMED_POD_LIFE_NS (SECOND_NS / 2)

struct labeller {
    const struct label_schema *schema;
    bool has_version_1;
    struct cgroup_names *cgroups;
    struct aging_table of_orphans; /* for those that have gone, by parent and cgroup */
    GMutex lock;                   /* of each process's `labels` */
};

static void clear_labels(void *data)
{
    struct process_labels *labels = data;
    g_free(labels->named_service);
    for (enum label label = 0; label < LABEL_COUNT; label++)
        g_free(labels->texts[label]);
}

void process_labels_unref(struct process_labels *labels)
{
    if (labels)
        g_atomic_rc_box_release_full(labels, clear_labels);
}

struct labeller *labeller_new(const struct label_schema *schema)
{
    g_autofree char *own = procfs_read((uint32_t)getpid(), "cgroup", NULL);
    struct labeller *labeller = g_new(struct labeller, 1);
    *labeller = (struct labeller){schema, own && !g_str_has_prefix(own, "0::"), cgroup_names_new()};
    aging_table_init(&labeller->of_orphans, (GDestroyNotify)process_labels_unref);
    g_mutex_init(&labeller->lock);
    return labeller;
}

void labeller_free(struct labeller *labeller)
{
    if (!labeller)
        return;
    cgroup_names_free(labeller->cgroups);
    aging_table_clear(&labeller->of_orphans);
    g_mutex_clear(&labeller->lock);
    g_free(labeller);
}

/* What /proc had of a process while it was still running the program in question. */
struct reading {
    char *environment, *cgroups;
    size_t environment_size;
};

static void reading_clear(struct reading *reading)
{
    g_free(reading->environment);
    g_free(reading->cgroups);
    *reading = (struct reading){0};
}

static bool read_process(uint32_t pid, uint64_t initial_sp, bool needs_environment,
                         bool needs_cgroups, struct reading *reading)
{
    struct procfs_stat stat;
    if (procfs_has_ended(pid))
        return false;
    if (needs_environment)
        reading->environment = procfs_read(pid, "environ", &reading->environment_size);
    if (needs_cgroups)
        reading->cgroups = procfs_read(pid, "cgroup", NULL);
    if (procfs_read_stat(pid, &stat) && stat.initial_sp &&
        (!initial_sp || stat.initial_sp == initial_sp))
        return true;
    reading_clear(reading);
    return false;
}

/* "" if it is not set. */
static const char *find_variable(const struct reading *reading, const char *name)
{
    size_t length = strlen(name);
    for (size_t at = 0; reading->environment && at < reading->environment_size;) {
        const char *entry = reading->environment + at;
        if (!strncmp(entry, name, length) && entry[length] == '=')
            return entry + length + 1;
        at += strlen(entry) + 1;
    }
    return "";
}

/* NULL for "". The store cuts what is too long between two characters, so it gets a few more. */
static char *keep(const char *text)
{
    return *text ? g_strndup(text, strnlen(text, MAX_STRING_LENGTH + 4)) : NULL;
}

static char *variable(const struct reading *reading, const char *name)
{
    return keep(find_variable(reading, name));
}

/* "key=value,service.version=1.2%2Bbeta" */
static char *service_version(const struct reading *reading)
{
    g_auto(GStrv) pairs = g_strsplit(find_variable(reading, "OTEL_RESOURCE_ATTRIBUTES"), ",", -1);
    for (char **pair = pairs; *pair; pair++) {
        g_auto(GStrv) parts = g_strsplit(*pair, "=", 2);
        if (g_strv_length(parts) == 2 && g_str_equal(g_strstrip(parts[0]), "service.version")) {
            g_autofree char *decoded = g_uri_unescape_string(g_strstrip(parts[1]), NULL);
            return keep(decoded ? decoded : parts[1]);
        }
    }
    return NULL;
}

static void set_from_environment(struct process_labels *labels, const struct label_schema *schema,
                                 const struct reading *reading)
{
    labels->named_service = variable(reading, "OTEL_SERVICE_NAME");
    labels->texts[LABEL_VERSION] = service_version(reading);
    for (unsigned i = 0; i < schema->configured_count; i++) {
        const struct configured_label *label = &schema->configured[i];
        labels->texts[LABEL_CONFIGURED + i] =
            label->is_from_environment ? variable(reading, label->text) : g_strdup(label->text);
    }
}

/* It is read only once, since many servers overwrite their environment with a title. */
static void keep_environment(struct process_labels *labels, const struct process_labels *before)
{
    labels->named_service = g_strdup(before->named_service);
    labels->texts[LABEL_VERSION] = g_strdup(before->texts[LABEL_VERSION]);
    for (enum label label = LABEL_CONFIGURED; label < LABEL_COUNT; label++)
        labels->texts[label] = g_strdup(before->texts[label]);
}

static char *choose_service(const struct process_labels *labels, const struct cgroup_facts *facts)
{
    char *const *texts = labels->texts;
    if (labels->named_service)
        return g_strdup(labels->named_service);
    if (texts[LABEL_CONTAINER])
        return g_strjoin("/", texts[LABEL_NAMESPACE], texts[LABEL_CONTAINER], NULL);
    if (facts->container_id)
        return g_strdup_printf("container/%.*s", SHORT_ID_LENGTH, facts->container_id);
    if (facts->service)
        return g_strdup(facts->service);
    return facts->is_login ? g_strdup("login") : NULL;
}

static void set_from_cgroups(struct process_labels *labels, const struct labeller *labeller,
                             const char *list, const char *unified_path)
{
    struct cgroup_facts facts = {0};
    cgroup_facts_read(&facts, list ? list : "", unified_path);
    struct pod_names pod = cgroup_names_pod(labeller->cgroups, &facts);
    labels->texts[LABEL_UNIT] = g_strdup(facts.unit);
    labels->texts[LABEL_CONTAINER_ID] = g_strdup(facts.container_id);
    labels->texts[LABEL_NAMESPACE] = pod.namespace;
    labels->texts[LABEL_POD] = pod.pod;
    labels->texts[LABEL_CONTAINER] = pod.container;
    labels->texts[LABEL_SERVICE] = choose_service(labels, &facts);

    labels->expires_ns = labeller->has_version_1 ? now_ns() + VERSION_1_LIFE_NS : INT64_MAX;
    if (facts.pod_uid && facts.container_id && !pod.container)
        labels->expires_ns = now_ns() + UNNAMED_POD_LIFE_NS;
    cgroup_facts_clear(&facts);
}

struct inquiry {
    struct labeller *labeller;
    uint64_t cgroup_id;
    const char *unified_path;            /* may be NULL */
    const struct process_labels *before; /* may be NULL */
};

/* From the first of `pids` that is running; NULL if none is and `needs_one`. */
static struct process_labels *read_labels(const struct inquiry *inquiry, const uint32_t *pids,
                                          size_t count, uint64_t initial_sp, bool needs_one)
{
    const struct labeller *labeller = inquiry->labeller;
    struct reading reading = {0};
    bool found = false;
    for (size_t i = 0; !found && i < count && pids[i]; i++)
        found = read_process(pids[i], initial_sp, !inquiry->before,
                             labeller->has_version_1 || !inquiry->unified_path, &reading);
    if (!found && needs_one)
        return NULL;
    struct process_labels *labels = g_atomic_rc_box_new0(struct process_labels);
    labels->cgroup_id = inquiry->cgroup_id;
    if (inquiry->before)
        keep_environment(labels, inquiry->before);
    else
        set_from_environment(labels, labeller->schema, &reading);
    set_from_cgroups(labels, labeller, reading.cgroups, inquiry->unified_path);
    reading_clear(&reading);
    return labels;
}

/* A process that has gone takes what only /proc would tell from its nearest ancestor. A build or a
 * script has thousands of those, so they share one reading. */
static struct process_labels *inherit_labels(const struct inquiry *inquiry,
                                             const struct lineage *lineage)
{
    struct aging_table *shared = &inquiry->labeller->of_orphans;
    g_autofree char *key = g_strdup_printf("%u %" PRIx64, lineage->pids[1], inquiry->cgroup_id);
    struct process_labels *labels =
        inquiry->before ? NULL : aging_table_find(shared, key, g_atomic_rc_box_acquire);
    if (labels)
        return labels;
    labels = read_labels(inquiry, lineage->pids + 1, PROCESS_LINEAGE - 1, 0, false);
    if (!inquiry->before)
        aging_table_add(shared, key, g_atomic_rc_box_acquire(labels));
    return labels;
}

struct process_labels *labeller_find(struct labeller *labeller, struct process *process,
                                     uint64_t cgroup_id, uint64_t initial_sp)
{
    g_mutex_lock(&labeller->lock);
    struct process_labels *before =
        process->labels ? g_atomic_rc_box_acquire(process->labels) : NULL;
    g_mutex_unlock(&labeller->lock);
    bool has_moved = !before || before->cgroup_id != cgroup_id;
    if (!has_moved && (before->expires_ns == INT64_MAX || now_ns() < before->expires_ns))
        return before;

    g_autofree char *path = cgroup_names_path(labeller->cgroups, cgroup_id);
    struct inquiry inquiry = {labeller, cgroup_id, path, before};
    struct process_labels *labels =
        read_labels(&inquiry, process->lineage.pids, !process->exited, initial_sp, true);
    if (!labels && !has_moved)
        return before;
    if (!labels)
        labels = inherit_labels(&inquiry, &process->lineage);
    process_labels_unref(before);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&labeller->lock);
    process_labels_unref(process->labels);
    process->labels = labels;
    return g_atomic_rc_box_acquire(labels);
}

void labeller_sweep(struct labeller *labeller)
{
    cgroup_names_sweep(labeller->cgroups);
    aging_table_sweep(&labeller->of_orphans, 0);
}
