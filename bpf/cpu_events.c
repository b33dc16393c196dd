#include "bpf/cpu_events.h"

#include <bpf/libbpf.h>
#include <sys/epoll.h>

#include "bpf/error.h"
#include "bpf/perf_event.h"

struct cpu_clock {
    struct bpf_link *link; /* owns `fd` */
    int fd;
    uint64_t enabled_ns;
};

struct cpu_events {
    struct sampler *sampler;
    struct sideband *sideband;
    int epoll_fd;
    int64_t period_ns;
    unsigned cpu_count;
    struct cpu_clock clocks[];
};

struct cpu_events *cpu_events_new(struct sampler *sampler, struct sideband *sideband, int epoll_fd,
                                  int64_t period_ns)
{
    unsigned cpu_count = sampler_tables(sampler)->cpu_count;
    struct cpu_events *events = g_malloc0(sizeof *events + cpu_count * sizeof *events->clocks);
    *events = (struct cpu_events){sampler, sideband, epoll_fd, period_ns, cpu_count};
    return events;
}

void cpu_events_free(struct cpu_events *events)
{
    for (unsigned cpu = 0; events && cpu < events->cpu_count; cpu++)
        bpf_link__destroy(events->clocks[cpu].link);
    g_free(events);
}

static bool clock_is_running(struct cpu_clock *clock)
{
    struct {
        uint64_t value, enabled_ns;
    } reading;
    if (!clock->link || read(clock->fd, &reading, sizeof reading) != sizeof reading ||
        reading.enabled_ns == clock->enabled_ns)
        return false;
    clock->enabled_ns = reading.enabled_ns;
    return true;
}

static int attach_cpu(struct cpu_events *events, unsigned cpu)
{
    struct cpu_clock *clock = &events->clocks[cpu];
    bpf_link__destroy(clock->link);
    *clock = (struct cpu_clock){0};
    sideband_close_cpu(events->sideband, cpu);

    int sideband_fd = sideband_open_cpu(events->sideband, cpu);
    if (sideband_fd < 0)
        return sideband_fd;
    struct epoll_event readable = {.events = EPOLLIN | EPOLLET, .data.fd = sideband_fd};
    if (epoll_ctl(events->epoll_fd, EPOLL_CTL_ADD, sideband_fd, &readable))
        return -errno;

    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = (uint64_t)events->period_ns,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = 1,
        .exclude_idle = 1,
    };
    clock->fd = perf_event_open_cpu(&attributes, cpu);
    if (clock->fd < 0)
        return clock->fd;
    clock->link = bpf_program__attach_perf_event(sampler_tick_program(events->sampler), clock->fd);
    if (clock->link)
        return 0;
    int cause = errno;
    close(clock->fd);
    return -cause;
}

bool cpu_events_attach(struct cpu_events *events, struct cpu_census *census, GError **error)
{
    *census = (struct cpu_census){0};
    int failure = 0;
    for (unsigned cpu = 0; cpu < events->cpu_count; cpu++) {
        bool running = clock_is_running(&events->clocks[cpu]);
        int result = running ? 0 : attach_cpu(events, cpu);
        if (result == -ENODEV)
            continue; /* offline */
        census->online++;
        census->attached += result == 0;
        census->missed_records |= !running;
        failure = result ? -result : failure;
    }
    if (failure == EACCES || failure == EPERM)
        return FAIL(error, "cannot open perf events: not permitted. Run as root, or grant "
                           "CAP_PERFMON and CAP_IPC_LOCK (and CAP_SYS_ADMIN where "
                           "kernel.perf_event_paranoid is above 2)");
    return !failure || FAIL(error, "cannot open perf events: %s", g_strerror(failure));
}
