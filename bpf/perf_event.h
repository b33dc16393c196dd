/* glibc has no wrapper for perf_event_open. */
#pragma once

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Opens a software event for all tasks on one CPU. Returns its descriptor or a negative errno. */
static inline int perf_event_open_cpu(struct perf_event_attr *attributes, unsigned cpu)
{
    attributes->size = sizeof *attributes;
    attributes->type = PERF_TYPE_SOFTWARE;
    long fd = syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : (int)fd;
}
