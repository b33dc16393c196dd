/* The kernel's side-band records: which processes fork, exec, map code and exit. Each CPU has its
 * own buffer; they are replayed here as one stream in time order. The collector's alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum sideband_kind {
    SIDEBAND_FORK,
    SIDEBAND_EXEC,
    SIDEBAND_MMAP,
    SIDEBAND_EXIT,
    SIDEBAND_LOST, /* any record before time_ns may be missing */
};

/* An executable mapping, as a side-band record or /proc/PID/maps describes it. */
struct mapping_report {
    uint64_t start, end, file_offset;
    uint64_t device, inode;
    uint64_t generation; /* 0 if unknown */
    const char *path;
};

struct sideband_event {
    enum sideband_kind kind;
    int64_t time_ns;
    uint32_t pid, tid;
    uint32_t parent_pid; /* of a fork; equal to `pid` for a new thread */
    struct mapping_report mapping;
};

typedef void sideband_event_fn(void *context, const struct sideband_event *event);

struct sideband;

struct sideband *sideband_new(unsigned cpu_count, sideband_event_fn *on_event, void *context);
void sideband_free(struct sideband *sideband);

/* Returns a descriptor that becomes readable when the buffer is filling, or a negative errno. */
int sideband_open_cpu(struct sideband *sideband, unsigned cpu);
void sideband_close_cpu(struct sideband *sideband, unsigned cpu);

/* Replays all that happened up to `time_ns`, which must not be in the future. */
void sideband_replay_until(struct sideband *sideband, int64_t time_ns);

size_t sideband_bytes(const struct sideband *sideband);
