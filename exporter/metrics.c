#include "exporter/metrics.h"

#include <sys/resource.h>

#include "aggregate/process/procfs.h"

struct page {
    GString *text;
    const char *name; /* of the metric being written */
    const struct metrics_sources *sources;
    const struct counters *counters;
    struct kernel_totals kernel;
    const GArray *executables;
    struct cursor_totals cursors;
};

static void append_label(GString *text, const char *key, const char *value)
{
    g_autofree char *valid = g_utf8_make_valid(value, -1);
    g_string_append(text, key);
    g_string_append(text, "=\"");
    for (const char *at = valid; *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            g_string_append_c(text, '\\');
        g_string_append_c(text, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(text, '"');
}

/* `labels` alternates keys and values, up to a NULL. */
static void write_line(struct page *page, const char *suffix, double value,
                       const char *const *labels)
{
    g_string_append(page->text, page->name);
    g_string_append(page->text, suffix);
    for (size_t i = 0; labels[i]; i += 2) {
        g_string_append_c(page->text, i ? ',' : '{');
        append_label(page->text, labels[i], labels[i + 1]);
    }
    g_string_append_printf(page->text, labels[0] ? "} %.15g\n" : " %.15g\n", value);
}

#define LINE(page, value, ...)                                                                     \
    write_line(page, "", (double)(value), (const char *const[]){__VA_ARGS__ __VA_OPT__(, ) NULL})

static double unix_seconds(int64_t time_ns)
{
    return time_ns ? (double)(time_ns + wall_offset_ns()) / 1e9 : 0;
}

static void write_samples(struct page *page)
{
    for (enum walk_state outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        LINE(page, page->counters->samples[outcome], "outcome", outcome_name(outcome));
}

static void write_lost(struct page *page)
{
    LINE(page, page->kernel.ring_full, "reason", "ring_full");
    LINE(page, page->counters->lost_to_full_queue, "reason", "queue_full");
}

static void write_failures(struct page *page)
{
    for (enum unwind_failure failure = FAILURE_NONE + 1; failure != FAILURE_COUNT; failure++)
        LINE(page,
             failure == FAILURE_MISSED_FILTER ? page->kernel.missed_filter
                                              : page->counters->failures[failure],
             "reason", unwind_failure_name(failure));
}

static void write_executable_samples(struct page *page)
{
    for (unsigned i = 0; i < page->executables->len; i++) {
        const struct executable_outcomes *one =
            &g_array_index(page->executables, struct executable_outcomes, i);
        for (enum walk_state outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            LINE(page, one->tally.samples[outcome], "executable", one->name, "outcome",
                 outcome_name(outcome));
    }
}

static void write_executable_failures(struct page *page)
{
    for (unsigned i = 0; i < page->executables->len; i++) {
        const struct executable_outcomes *one =
            &g_array_index(page->executables, struct executable_outcomes, i);
        for (enum unwind_failure failure = FAILURE_NONE; failure != FAILURE_COUNT; failure++)
            if (one->tally.failures[failure])
                LINE(page, one->tally.failures[failure], "executable", one->name, "reason",
                     unwind_failure_name(failure));
    }
}

static void write_frames(struct page *page)
{
    const struct store *store = collector_store(page->sources->collector);
#define X(constant, name) LINE(page, store->frames_by_source[SOURCE_##constant], "source", #name);
    NAME_SOURCES(X)
#undef X
}

static void write_processes(struct page *page)
{
    unsigned native = page->counters->processes;
    for (enum runtime_id runtime = RUNTIME_NATIVE + 1; runtime < RUNTIME_COUNT; runtime++) {
        unsigned count = page->counters->attached_processes[runtime];
        LINE(page, count, "runtime", runtime_name(runtime));
        native -= MIN(native, count);
    }
    LINE(page, native, "runtime", runtime_name(RUNTIME_NATIVE));
}

static void write_python_errors(struct page *page)
{
#define X(constant, name)                                                                          \
    LINE(page, page->counters->python_errors[PYTHON_##constant], "reason", #name);
    PYTHON_ERRORS(X)
#undef X
}

static void write_debug_info_files(struct page *page)
{
#define X(constant, name)                                                                          \
    LINE(page, page->counters->debug_info_files[DEBUG_INFO_##constant], "outcome", #name);
    DEBUG_INFO_OUTCOMES(X)
#undef X
}

static void write_memory(struct page *page)
{
    LINE(page, page->counters->kernel_bytes, "part", "bpf_maps");
    LINE(page, page->counters->history_bytes, "part", "history");
    LINE(page, page->counters->symbol_bytes, "part", "symbols");
    LINE(page, page->counters->runtime_bytes, "part", "runtimes");
    LINE(page, page->counters->queue_bytes, "part", "queue");
    LINE(page, page->counters->reply_bytes, "part", "replies");
    LINE(page, page->counters->other_bytes, "part", "other");
}

static void write_cursor_lags(struct page *page)
{
    for (unsigned i = 0; i < page->cursors.lags->len; i++) {
        const struct cursor_lag *lag = &g_array_index(page->cursors.lags, struct cursor_lag, i);
        LINE(page, (double)lag->lag_ns / 1e9, "cursor", lag->name);
    }
}

static void write_build_info(struct page *page)
{
    LINE(page, 1, "version", PPROF_EXPORTER_VERSION);
}

static void write_requests(struct page *page)
{
    for (size_t path = 0; path < page->sources->request_count; path++) {
        const struct request_stats *stats = &page->sources->requests[path];
        for (size_t i = 0; i < G_N_ELEMENTS(request_statuses); i++) {
            char code[8];
            g_snprintf(code, sizeof code, "%u", request_statuses[i]);
            if (stats->by_status[i] || !i)
                LINE(page, stats->by_status[i], "path", stats->path, "code", code);
        }
    }
}

static void write_durations(struct page *page)
{
    for (size_t path = 0; path < page->sources->request_count; path++) {
        const struct request_stats *stats = &page->sources->requests[path];
        const char *const labels[] = {"path", stats->path, NULL};
        uint64_t count = 0;
        for (size_t i = 0; i < G_N_ELEMENTS(stats->by_duration); i++) {
            char bound[16] = "+Inf";
            if (i < G_N_ELEMENTS(request_duration_bounds))
                g_snprintf(bound, sizeof bound, "%g", request_duration_bounds[i]);
            count += stats->by_duration[i];
            write_line(page, "_bucket", (double)count,
                       (const char *const[]){"path", stats->path, "le", bound, NULL});
        }
        write_line(page, "_sum", (double)stats->duration_sum_ns / 1e9, labels);
        write_line(page, "_count", (double)count, labels);
    }
}

static unsigned open_descriptors(void)
{
    g_autoptr(GDir) directory = g_dir_open("/proc/self/fd", 0, NULL);
    unsigned count = 0;
    while (directory && g_dir_read_name(directory))
        count++;
    return count;
}

static rlim_t descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

#define SINGLE_VALUE(function, value)                                                              \
    static void function(struct page *page)                                                        \
    {                                                                                              \
        LINE(page, value);                                                                         \
    }

SINGLE_VALUE(write_taken, page->kernel.taken)
SINGLE_VALUE(write_handovers, page->counters->handovers)
SINGLE_VALUE(write_sideband_losses, page->counters->sideband_losses)
SINGLE_VALUE(write_windows_shed, page->counters->windows_shed)
SINGLE_VALUE(write_cache_sheds, page->counters->cache_sheds)
SINGLE_VALUE(write_memory_limit, collector_memory_limit(page->sources->collector))
SINGLE_VALUE(write_cpus_online, page->counters->cpus_online)
SINGLE_VALUE(write_cpus_attached, page->counters->cpus_attached)
SINGLE_VALUE(write_last_sample, unix_seconds(page->counters->last_sample_ns))
SINGLE_VALUE(write_oldest, unix_seconds(page->counters->history_oldest_ns))
SINGLE_VALUE(write_cursors, page->cursors.count)
SINGLE_VALUE(write_cursors_evicted, page->cursors.evicted)
SINGLE_VALUE(write_cursor_skips, (double)page->cursors.skipped_ns / 1e9)
SINGLE_VALUE(write_own_cpu, (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9)
SINGLE_VALUE(write_own_virtual, procfs_own_memory().virtual_bytes)
SINGLE_VALUE(write_own_resident, procfs_own_memory().resident_bytes)
SINGLE_VALUE(write_own_descriptors, open_descriptors())
SINGLE_VALUE(write_own_descriptor_limit, descriptor_limit())
SINGLE_VALUE(write_own_start, (double)page->sources->started_wall_ns / 1e9)

#define OURS "pprof_exporter_"

static const struct metric {
    const char *name, *type;
    void (*write)(struct page *page);
    const char *help;
} metrics[] = {
    {OURS "samples_taken_total", "counter", write_taken,
     "Samples that BPF took. Each ends up in samples_total or samples_lost_total."},
    {OURS "samples_total", "counter", write_samples,
     "Samples put in a window, by whether the stack reached its root."},
    {OURS "samples_lost_total", "counter", write_lost, "Samples that reached no window."},
    {OURS "unwind_failures_total", "counter", write_failures,
     "Why stacks failed. missed_filter counts ticks outside the targets, and is no fault."},
    {OURS "executable_samples_total", "counter", write_executable_samples,
     "Samples, for each executable sampled lately."},
    {OURS "executable_unwind_failures_total", "counter", write_executable_failures,
     "Why stacks failed, for each executable sampled lately."},
    {OURS "python_errors_total", "counter", write_python_errors,
     "Why samples lack Python frames or class names. thread_state_null is no fault."},
    {OURS "handovers_total", "counter", write_handovers,
     "Samples whose walk BPF left to user space."},
    {OURS "frames_total", "counter", write_frames, "Frames of samples, by where the name is from."},
    {OURS "debug_info_files_total", "counter", write_debug_info_files,
     "Files whose DWARF was wanted for source lines, by what came of it."},
    {OURS "sideband_losses_total", "counter", write_sideband_losses,
     "Times that records of forks, execs or mappings were lost."},
    {OURS "processes", "gauge", write_processes, "Processes being followed."},
    {OURS "cpus_online", "gauge", write_cpus_online, "CPUs that are online."},
    {OURS "cpus_attached", "gauge", write_cpus_attached, "CPUs being sampled."},
    {OURS "memory_bytes", "gauge", write_memory, "Memory in use, by part."},
    {OURS "memory_limit_bytes", "gauge", write_memory_limit, "The value of --memory.limit."},
    {OURS "cache_sheds_total", "counter", write_cache_sheds,
     "Times that symbol tables were dropped early to stay within the memory limit."},
    {OURS "last_sample_timestamp_seconds", "gauge", write_last_sample,
     "When a sample last reached a window; 0 if none has."},
    {OURS "history_oldest_timestamp_seconds", "gauge", write_oldest, "Where the history starts."},
    {OURS "history_shed_windows_total", "counter", write_windows_shed,
     "Windows dropped before their time to stay within the memory limit."},
    {OURS "cursors", "gauge", write_cursors, "Cursors remembered: one for each name and filter."},
    {OURS "cursors_evicted_total", "counter", write_cursors_evicted,
     "Cursors forgotten to make room for others."},
    {OURS "cursor_lag_seconds", "gauge", write_cursor_lags,
     "How far the readers of each cursor name are behind the present."},
    {OURS "cursor_skipped_seconds_total", "counter", write_cursor_skips,
     "Time that left the history before a cursor had read it."},
    {OURS "http_requests_total", "counter", write_requests, "Requests answered."},
    {OURS "http_request_duration_seconds", "histogram", write_durations,
     "Time taken to build replies, not counting the wait that a client asked for."},
    {OURS "build_info", "gauge", write_build_info, "Always 1."},
    {"process_cpu_seconds_total", "counter", write_own_cpu, "CPU time used, BPF's not included."},
    {"process_virtual_memory_bytes", "gauge", write_own_virtual, "Virtual memory size."},
    {"process_resident_memory_bytes", "gauge", write_own_resident, "Resident memory size."},
    {"process_open_fds", "gauge", write_own_descriptors, "Open file descriptors."},
    {"process_max_fds", "gauge", write_own_descriptor_limit, "Limit on open file descriptors."},
    {"process_start_time_seconds", "gauge", write_own_start, "When the process started."},
};

GBytes *metrics_write(const struct metrics_sources *sources)
{
    g_autoptr(GArray) executables = outcomes_executables(collector_outcomes(sources->collector));
    struct page page = {
        .text = g_string_sized_new(16000),
        .sources = sources,
        .executables = executables,
        .counters = collector_counters(sources->collector),
        .cursors = cursors_totals(sources->cursors),
        .kernel = collector_kernel_totals(sources->collector),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++) {
        const struct metric *metric = &metrics[i];
        g_string_append_printf(page.text, "# HELP %s %s\n# TYPE %s %s\n", metric->name,
                               metric->help, metric->name, metric->type);
        page.name = metric->name;
        metric->write(&page);
    }
    g_array_unref(page.cursors.lags);
    return g_string_free_to_bytes(page.text);
}
