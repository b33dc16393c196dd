#include "bpf/sideband.h"

#include <glib.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "bpf/clock.h"
#include "bpf/loaded_programs.h"
#include "bpf/perf_event.h"

#define ALL_BUFFERS_BYTES ((size_t)8 << 20)
#define MIN_BUFFER_BYTES ((size_t)32 << 10)
#define MAX_BUFFER_BYTES ((size_t)256 << 10)
#define MAX_RECORD_BYTES (PATH_MAX + 128)
#define NO_RECORD INT64_MAX

/* Each record ends with its time. */
struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct comm_record {
    struct perf_event_header header;
    uint32_t pid, tid;
};

struct mmap_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, length, file_offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct symbol_record {
    struct perf_event_header header;
    uint64_t address;
    uint32_t size;
    uint16_t type, flags;
    char name[];
};

struct cpu_buffer {
    int64_t next_ns; /* the time of the record at `tail` */
    uint64_t head, tail;
    bool overflowed;
    int fd;
    struct perf_event_mmap_page *control;
};

struct sideband {
    sideband_event_fn *on_event;
    void *context;
    size_t buffer_bytes; /* of each CPU; a power of two */
    int64_t heads_read_ns;
    int64_t earliest_ns; /* no record before the heads is older */
    uint64_t unwrapped[MAX_RECORD_BYTES / sizeof(uint64_t)];
    unsigned cpu_count;
    struct cpu_buffer cpus[];
};

static size_t mapped_bytes(const struct sideband *sideband)
{
    return sideband->buffer_bytes + (size_t)getpagesize();
}

struct sideband *sideband_new(unsigned cpu_count, sideband_event_fn *on_event, void *context)
{
    struct sideband *sideband = g_malloc0(sizeof *sideband + cpu_count * sizeof *sideband->cpus);
    sideband->on_event = on_event;
    sideband->context = context;
    sideband->cpu_count = cpu_count;
    size_t share = CLAMP(ALL_BUFFERS_BYTES / cpu_count, MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
    sideband->buffer_bytes = MAX((size_t)1 << (g_bit_storage(share) - 1), (size_t)getpagesize());
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        sideband->cpus[cpu].next_ns = NO_RECORD;
    return sideband;
}

void sideband_free(struct sideband *sideband)
{
    for (unsigned cpu = 0; sideband && cpu < sideband->cpu_count; cpu++)
        sideband_close_cpu(sideband, cpu);
    g_free(sideband);
}

int sideband_open_cpu(struct sideband *sideband, unsigned cpu)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .ksymbol = 1,
        .sample_id_all = 1,
        .sample_type = PERF_SAMPLE_TIME,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = (uint32_t)sideband->buffer_bytes / 2,
    };
    int fd = perf_event_open_cpu(&attributes, cpu);
    if (fd < 0)
        return fd;
    void *control = mmap(NULL, mapped_bytes(sideband), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED) {
        int cause = errno;
        close(fd);
        return -cause;
    }
    sideband->cpus[cpu] = (struct cpu_buffer){.next_ns = NO_RECORD, .fd = fd, .control = control};
    return fd;
}

void sideband_close_cpu(struct sideband *sideband, unsigned cpu)
{
    struct cpu_buffer *buffer = &sideband->cpus[cpu];
    if (!buffer->control)
        return;
    munmap(buffer->control, mapped_bytes(sideband));
    close(buffer->fd);
    *buffer = (struct cpu_buffer){.next_ns = NO_RECORD};
}

static const void *buffer_at(const struct cpu_buffer *buffer, uint64_t position)
{
    return (const char *)buffer->control + buffer->control->data_offset +
           (position & (buffer->control->data_size - 1));
}

static void peek(struct cpu_buffer *buffer)
{
    buffer->next_ns = NO_RECORD;
    if (buffer->tail == buffer->head)
        return;
    const struct perf_event_header *header = buffer_at(buffer, buffer->tail);
    buffer->next_ns = *(const int64_t *)buffer_at(buffer, buffer->tail + header->size - 8);
}

/* The clock is read first. Whatever caused a record older than that reading was itself written
 * before it, so the stream never shows an effect ahead of its cause. */
static void read_heads(struct sideband *sideband)
{
    sideband->heads_read_ns = now_ns();
    sideband->earliest_ns = 0;
    for (unsigned cpu = 0; cpu < sideband->cpu_count; cpu++) {
        struct cpu_buffer *buffer = &sideband->cpus[cpu];
        if (!buffer->control)
            continue;
        buffer->head = __atomic_load_n(&buffer->control->data_head, __ATOMIC_ACQUIRE);
        buffer->overflowed |=
            buffer->head - buffer->tail > sideband->buffer_bytes - MAX_RECORD_BYTES;
        peek(buffer);
    }
}

static void note_symbol(const struct symbol_record *symbol)
{
    if (symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)
        loaded_programs_remove(symbol->address);
    else if (symbol->type == PERF_RECORD_KSYMBOL_TYPE_BPF)
        loaded_programs_add(symbol->address, symbol->size, symbol->name);
}

static bool decode(const struct perf_event_header *header, struct sideband_event *event)
{
    const struct task_record *task = (const void *)header;
    const struct comm_record *comm = (const void *)header;
    const struct mmap_record *map = (const void *)header;
    switch (header->type) {
    case PERF_RECORD_LOST:
        event->kind = SIDEBAND_LOST;
        return true;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event->kind = header->type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT;
        event->pid = task->pid;
        event->tid = task->tid;
        event->parent_pid = task->parent_pid;
        break;
    case PERF_RECORD_COMM:
        event->kind = SIDEBAND_EXEC;
        event->pid = header->misc & PERF_RECORD_MISC_COMM_EXEC ? comm->pid : 0;
        break;
    case PERF_RECORD_MMAP2:
        event->kind = SIDEBAND_MMAP;
        event->pid = map->pid;
        event->mapping = (struct mapping_report){
            .start = map->start,
            .end = map->start + map->length,
            .file_offset = map->file_offset,
            .device = makedev(map->major, map->minor),
            .inode = map->inode,
            .generation = map->generation,
            .path = map->path,
        };
        break;
    case PERF_RECORD_KSYMBOL:
        note_symbol((const void *)header);
        break;
    default:
        break;
    }
    return event->pid; /* 0 for a process outside our PID namespace */
}

static void replay_one(struct sideband *sideband, struct cpu_buffer *buffer)
{
    const struct perf_event_header *header = buffer_at(buffer, buffer->tail);
    size_t size = header->size;
    size_t before_end = sideband->buffer_bytes - buffer->tail % sideband->buffer_bytes;
    if (size > before_end) {
        g_assert(size <= sizeof sideband->unwrapped);
        memcpy(sideband->unwrapped, header, before_end);
        memcpy((char *)sideband->unwrapped + before_end, buffer_at(buffer, 0), size - before_end);
        header = (const void *)sideband->unwrapped;
    }
    struct sideband_event event = {.time_ns = buffer->next_ns};
    if (decode(header, &event))
        sideband->on_event(sideband->context, &event);
    buffer->tail += size;
    __atomic_store_n(&buffer->control->data_tail, buffer->tail, __ATOMIC_RELEASE);
    peek(buffer);

    /* The kernel reports a loss only with its next record, after the samples that it affects. */
    if (buffer->overflowed && buffer->tail == buffer->head) {
        buffer->overflowed = false;
        event = (struct sideband_event){.kind = SIDEBAND_LOST, .time_ns = now_ns()};
        sideband->on_event(sideband->context, &event);
    }
}

void sideband_replay_until(struct sideband *sideband, int64_t time_ns)
{
    if (time_ns > sideband->heads_read_ns)
        read_heads(sideband);
    while (sideband->earliest_ns <= time_ns) {
        struct cpu_buffer *oldest = sideband->cpus;
        for (unsigned cpu = 1; cpu < sideband->cpu_count; cpu++)
            if (sideband->cpus[cpu].next_ns < oldest->next_ns)
                oldest = &sideband->cpus[cpu];
        if (oldest->next_ns > time_ns)
            sideband->earliest_ns = oldest->next_ns;
        else
            replay_one(sideband, oldest);
    }
}

size_t sideband_bytes(const struct sideband *sideband)
{
    size_t bytes = 0;
    for (unsigned cpu = 0; cpu < sideband->cpu_count; cpu++)
        bytes += sideband->cpus[cpu].control ? mapped_bytes(sideband) : 0;
    return bytes;
}
