#include "aggregate/outcomes.h"

#include "bpf/clock.h"

#define MAX_IDLE_NS (600 * SECOND_NS)

struct listed_process {
    struct process_outcomes outcomes;
    uint64_t key;
    GList link;
};

struct outcomes {
    GMutex lock;
    GHashTable *processes; /* by process key */
    GQueue by_last_sample; /* the latest first */
    GHashTable *executables;
};

static void clear_process(void *data)
{
    struct process_outcomes *process = data;
    for (enum label label = 0; label < LABEL_COUNT; label++)
        g_clear_pointer(&process->labels[label], g_ref_string_release);
    g_clear_pointer(&process->last_failure_file, g_ref_string_release);
}

static void free_process(void *data)
{
    clear_process(data);
    g_free(data);
}

struct outcomes *outcomes_new(void)
{
    struct outcomes *outcomes = g_new0(struct outcomes, 1);
    g_mutex_init(&outcomes->lock);
    outcomes->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
    outcomes->executables = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return outcomes;
}

void outcomes_free(struct outcomes *outcomes)
{
    if (!outcomes)
        return;
    g_hash_table_unref(outcomes->processes);
    g_hash_table_unref(outcomes->executables);
    g_mutex_clear(&outcomes->lock);
    g_free(outcomes);
}

static void forget_stalest_process(struct outcomes *outcomes)
{
    const struct listed_process *stalest = g_queue_pop_tail_link(&outcomes->by_last_sample)->data;
    g_hash_table_remove(outcomes->processes, GSIZE_TO_POINTER(stalest->key));
}

static struct process_outcomes *find_process(struct outcomes *outcomes, uint64_t key)
{
    struct listed_process *process =
        g_hash_table_lookup(outcomes->processes, GSIZE_TO_POINTER(key));
    if (process) {
        g_queue_unlink(&outcomes->by_last_sample, &process->link);
    } else {
        if (outcomes->by_last_sample.length == MAX_LISTED_PROCESSES)
            forget_stalest_process(outcomes);
        process = g_new(struct listed_process, 1);
        *process = (struct listed_process){.key = key, .link.data = process};
        g_hash_table_insert(outcomes->processes, GSIZE_TO_POINTER(key), process);
    }
    g_queue_push_head_link(&outcomes->by_last_sample, &process->link);
    return &process->outcomes;
}

/* Names are made valid here, or two that differ only in bad bytes would become one series twice. */
static struct tally *find_executable(struct outcomes *outcomes, const char *path)
{
    struct executable_outcomes wanted = {0};
    const char *slash = path ? strrchr(path, '/') : NULL;
    g_strlcpy(wanted.name, slash && slash[1] ? slash + 1 : "[none]", sizeof wanted.name);
    for (const char *bad = NULL; !g_utf8_validate(wanted.name, -1, &bad);)
        wanted.name[bad - wanted.name] = '?';

    struct executable_outcomes *found = g_hash_table_lookup(outcomes->executables, wanted.name);
    if (!found && g_hash_table_size(outcomes->executables) >= MAX_LISTED_EXECUTABLES) {
        g_strlcpy(wanted.name, OTHER_EXECUTABLES, sizeof wanted.name);
        found = g_hash_table_lookup(outcomes->executables, wanted.name);
    }
    if (!found) {
        found = g_memdup2(&wanted, sizeof wanted);
        g_hash_table_insert(outcomes->executables, found->name, found);
    }
    return &found->tally;
}

static void count(struct tally *tally, const struct sample_outcome *sample, int64_t time_ns)
{
    tally->samples[sample->outcome] += sample->count;
    if (sample->outcome == WALK_FAILED)
        tally->failures[sample->failure] += sample->count;
    tally->last_sample_ns = time_ns;
}

static void set_text(char **field, const char *text)
{
    if (!g_strcmp0(*field, text))
        return;
    g_clear_pointer(field, g_ref_string_release);
    *field = text ? g_ref_string_new_intern(text) : NULL;
}

void outcomes_add(struct outcomes *outcomes, const struct sample_outcome *sample, int64_t time_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&outcomes->lock);
    count(find_executable(outcomes, sample->labels[LABEL_EXE].text), sample, time_ns);
    struct process_outcomes *process = find_process(outcomes, sample->record->process_key);
    count(&process->tally, sample, time_ns);
    process->pid = sample->record->pid;
    process->uid = sample->record->uid;
    if (sample->runtime != RUNTIME_NATIVE)
        process->runtime = sample->runtime;
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if (label != LABEL_THREAD && (process->labels[label] || sample->labels[label].text))
            set_text(&process->labels[label], sample->labels[label].text);
    if (sample->outcome == WALK_FAILED) {
        process->last_failure = sample->failure;
        set_text(&process->last_failure_file, sample->last_file);
        process->last_failure_offset = sample->last_offset;
    }
}

static gboolean is_older(void *name G_GNUC_UNUSED, void *executable, void *limit_ns)
{
    return ((struct executable_outcomes *)executable)->tally.last_sample_ns < *(int64_t *)limit_ns;
}

void outcomes_expire(struct outcomes *outcomes, int64_t now)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&outcomes->lock);
    int64_t limit = now - MAX_IDLE_NS;
    g_hash_table_foreach_remove(outcomes->executables, is_older, &limit);
    for (const struct process_outcomes *stalest = NULL;
         (stalest = g_queue_peek_tail(&outcomes->by_last_sample)) &&
         stalest->tally.last_sample_ns < limit;)
        forget_stalest_process(outcomes);
}

GArray *outcomes_processes(struct outcomes *outcomes)
{
    GArray *copies = g_array_new(false, false, sizeof(struct process_outcomes));
    g_array_set_clear_func(copies, clear_process);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&outcomes->lock);
    for (const GList *link = outcomes->by_last_sample.head; link; link = link->next) {
        struct process_outcomes *process = link->data;
        g_array_append_vals(copies, process, 1);
        for (enum label label = 0; label < LABEL_COUNT; label++)
            if (process->labels[label])
                g_ref_string_acquire(process->labels[label]);
        if (process->last_failure_file)
            g_ref_string_acquire(process->last_failure_file);
    }
    return copies;
}

static void append_copy(void *name G_GNUC_UNUSED, void *executable, void *copies)
{
    g_array_append_vals(copies, executable, 1);
}

GArray *outcomes_executables(struct outcomes *outcomes)
{
    GArray *copies = g_array_new(false, false, sizeof(struct executable_outcomes));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&outcomes->lock);
    g_hash_table_foreach(outcomes->executables, append_copy, copies);
    return copies;
}
