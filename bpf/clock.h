/* The daemon keeps time on CLOCK_MONOTONIC, as BPF does, so a step of the wall clock moves no
 * window. Wall time appears only in replies. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND_NS INT64_C(1000000)
#define SECOND_NS INT64_C(1000000000)

static inline int64_t timespec_ns(struct timespec time)
{
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static inline struct timespec timespec_from_ns(int64_t time_ns)
{
    return (struct timespec){time_ns / SECOND_NS, time_ns % SECOND_NS};
}

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

static inline int64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* Add this to a monotonic time to get Unix time. It changes only when the wall clock steps, so a
 * time that a client sends back names the very same edge. */
int64_t wall_offset_ns(void);
