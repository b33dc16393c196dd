#include "aggregate/collector.h"

#include <errno.h>
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "aggregate/intake.h"
#include "aggregate/maintenance.h"
#include "bpf/cpu_events.h"
#include "bpf/error.h"

#define TICKS_PER_CPU_CHECK 5

struct collector {
    GMutex lock;
    struct counters counters;
    int64_t period_ns;
    int epoll_fd, wake_fd;
    struct sampler *sampler;
    struct pipeline *pipeline;
    struct intake *intake;
    struct cpu_events *events;
    GThread *thread;
    bool stopping;
    unsigned ticks;
};

static void take_record(void *context, const struct record_header *record, size_t size)
{
    intake_record(((struct collector *)context)->intake, record, size);
}

static bool attach_cpus(struct collector *collector, bool *needs_rescan, GError **error)
{
    struct cpu_census census;
    bool attached = cpu_events_attach(collector->events, &census, error);
    collector->counters.cpus_online = census.online;
    collector->counters.cpus_attached = census.attached;
    collector->counters.kernel_bytes = sampler_tables(collector->sampler)->bytes +
                                       sideband_bytes(intake_sideband(collector->intake));
    *needs_rescan = attached && census.missed_records;
    return attached;
}

static void check_cpus(struct collector *collector)
{
    g_autoptr(GError) error = NULL;
    bool needs_rescan = false;
    if (!attach_cpus(collector, &needs_rescan, &error))
        g_warning("%s", error->message);
    if (needs_rescan)
        intake_rescan(collector->intake);
}

static void tick(struct collector *collector)
{
    intake_close_window(collector->intake);
    intake_reap(collector->intake);
    sampler_refresh_cgroups(collector->sampler);
    if (++collector->ticks % (MAINTENANCE_INTERVAL_NS / SECOND_NS) == 0)
        pipeline_add_maintenance(collector->pipeline);
    if (collector->ticks % TICKS_PER_CPU_CHECK == 0)
        check_cpus(collector);
}

static int64_t next_whole_second(void)
{
    int64_t now = now_ns();
    return now + SECOND_NS - (now + wall_offset_ns()) % SECOND_NS;
}

static void *collect(void *argument)
{
    struct collector *collector = argument;
    int64_t tick_ns = next_whole_second();
    g_mutex_lock(&collector->lock);
    while (!collector->stopping) {
        int64_t wait_ns = MIN(tick_ns, intake_next_look_ns(collector->intake)) - now_ns();
        g_mutex_unlock(&collector->lock);
        workers_wake(collector->pipeline->workers);
        struct epoll_event events[16];
        epoll_wait(collector->epoll_fd, events, G_N_ELEMENTS(events),
                   (int)(MAX(wait_ns + MILLISECOND_NS - 1, 0) / MILLISECOND_NS));

        g_mutex_lock(&collector->lock);
        if (now_ns() < tick_ns) {
            intake_drain(collector->intake);
        } else {
            tick(collector);
            tick_ns = next_whole_second();
        }
    }
    g_mutex_unlock(&collector->lock);
    return NULL;
}

static bool watch(const struct collector *collector, int fd, GError **error)
{
    struct epoll_event readable = {.events = EPOLLIN | EPOLLET};
    return !epoll_ctl(collector->epoll_fd, EPOLL_CTL_ADD, fd, &readable) ||
           FAIL(error, "cannot wait for the kernel: %s", g_strerror(errno));
}

/* Profiles are still worth having without lines, unless the user has asked for more of those. */
static bool start_debug_info(struct pipeline *pipeline, GError **error)
{
    if (pipeline->options.debuginfod_urls)
        return pipeline_start_debug_info(pipeline, error);
    g_autoptr(GError) problem = NULL;
    if (!pipeline_start_debug_info(pipeline, &problem))
        g_warning("native frames will have no source lines: %s", problem->message);
    return true;
}

static bool attach(struct collector *collector, const struct collector_options *options,
                   GError **error)
{
    collector->sampler = sampler_new(&options->sampler, take_record, collector, error);
    if (!collector->sampler || !watch(collector, collector->wake_fd, error) ||
        !watch(collector, sampler_wakeup_fd(collector->sampler), error))
        return false;
    malloc_trim(0); /* of what libbpf needed to load the programs */

    int64_t now = now_ns();
    collector->pipeline =
        pipeline_new(&options->pipeline, collector->sampler, &collector->counters, now);
    if (options->sampler.user_stacks && !start_debug_info(collector->pipeline, error))
        return false;
    collector->intake = intake_new(collector->pipeline, now);
    collector->events = cpu_events_new(collector->sampler, intake_sideband(collector->intake),
                                       collector->epoll_fd, collector->period_ns);
    if (!attach_cpus(collector, &(bool){0}, error) ||
        !maintenance_begin(collector->pipeline, error))
        return false;
    intake_rescan(collector->intake);
    if (options->sampler.kernel_stacks)
        pipeline_add_kernel_symbols(collector->pipeline);
    return true;
}

struct collector *collector_new(const struct collector_options *options, GError **error)
{
    struct collector *collector = g_new0(struct collector, 1);
    g_mutex_init(&collector->lock);
    collector->period_ns = SECOND_NS / options->sampler.frequency_hz;
    collector->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    collector->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (!attach(collector, options, error))
        g_clear_pointer(&collector, collector_free);
    return collector;
}

void collector_start(struct collector *collector)
{
    collector->thread = g_thread_new("collector", collect, collector);
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    if (collector->thread) {
        g_mutex_lock(&collector->lock);
        collector->stopping = true;
        g_mutex_unlock(&collector->lock);
        eventfd_write(collector->wake_fd, 1);
        g_thread_join(collector->thread);
    }
    cpu_events_free(collector->events);
    if (collector->pipeline && !workers_free(collector->pipeline->workers)) {
        g_warning("stopping although a read of a target's file has not returned");
        return;
    }
    intake_free(collector->intake);
    pipeline_free(collector->pipeline);
    sampler_free(collector->sampler);
    close(collector->epoll_fd);
    close(collector->wake_fd);
    g_mutex_clear(&collector->lock);
    g_free(collector);
}

int64_t collector_cut(struct collector *collector)
{
    g_mutex_lock(&collector->lock);
    int64_t edge = intake_close_window(collector->intake);
    if (intake_next_look_ns(collector->intake) != INT64_MAX)
        eventfd_write(collector->wake_fd, 1); /* its thread may not know of that look yet */
    g_mutex_unlock(&collector->lock);
    workers_wake(collector->pipeline->workers);
    return edge;
}

int64_t collector_flush(struct collector *collector)
{
    int64_t edge = collector_cut(collector);
    workers_wait(collector->pipeline->workers, now_ns());
    return edge;
}

void collector_await_lines(struct collector *collector)
{
    if (collector->pipeline->debug_info)
        debug_info_flush(collector->pipeline->debug_info);
}

struct store *collector_store(const struct collector *collector)
{
    return collector->pipeline->store;
}

struct outcomes *collector_outcomes(const struct collector *collector)
{
    return collector->pipeline->outcomes;
}

const struct label_schema *collector_labels(const struct collector *collector)
{
    return &collector->pipeline->options.labels;
}

size_t collector_memory_limit(const struct collector *collector)
{
    return collector->pipeline->options.memory_limit_bytes;
}

size_t collector_spare_bytes(const struct collector *collector)
{
    return maintenance_spare_bytes(collector->pipeline);
}

struct counters *collector_counters(struct collector *collector)
{
    return &collector->counters;
}

int64_t collector_period_ns(const struct collector *collector)
{
    return collector->period_ns;
}

struct kernel_totals collector_kernel_totals(const struct collector *collector)
{
    const struct sampler_tables *tables = sampler_tables(collector->sampler);
    struct kernel_totals totals = {0};
    for (unsigned cpu = 0; cpu < tables->cpu_count; cpu++) {
        totals.taken += tables->cpus[cpu].taken;
        totals.ring_full += tables->cpus[cpu].ring_full;
        totals.missed_filter += tables->cpus[cpu].missed_filter;
    }
    return totals;
}
