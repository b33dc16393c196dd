#include "aggregate/runtime/jit/jit.h"

#include <fcntl.h>
#include <unistd.h>

#include "aggregate/process/file_access.h"
#include "aggregate/process/procfs.h"
#include "aggregate/runtime/jit/code_log.h"

#define FILE_TIME_SLACK_NS (20 * MILLISECOND_NS) /* files are stamped from a coarse clock */

struct jit {
    _Atomic size_t bytes;
};

struct attachment {
    struct runtime_attachment base;
    struct jit *jit;
    struct io_lock lock;
    struct code_log log; /* fd -1 until one is found */
    struct code_map map;
    int64_t current_until_ns;
};

static void *create(struct sampler *sampler G_GNUC_UNUSED, struct counters *counters G_GNUC_UNUSED)
{
    return g_new0(struct jit, 1);
}

static void detach(void *data)
{
    struct attachment *attachment = data;
    attachment->jit->bytes -= attachment->map.bytes;
    code_map_clear(&attachment->map);
    if (attachment->log.fd >= 0)
        close(attachment->log.fd);
}

static struct runtime_attachment *attach(void *state,
                                         const struct process_memory *memory G_GNUC_UNUSED,
                                         const struct code_region *region G_GNUC_UNUSED)
{
    struct attachment *attachment = g_atomic_rc_box_new(struct attachment);
    *attachment = (struct attachment){{.clear = detach}, state, .log.fd = -1};
    code_map_init(&attachment->map);
    return &attachment->base;
}

/* A JIT maps its dump as code, only so that profilers hear of it. */
static int open_jitdump(const struct process_memory *memory, const struct address_space *layer)
{
    int fd = -1;
    for (const struct mapping *mapping = address_space_next(layer, 0); mapping && fd < 0;
         mapping = address_space_next(layer, mapping->end)) {
        int64_t valid_from = 0;
        if (mapping->file && g_str_has_suffix(mapping->file->path, ".dump") &&
            g_str_has_prefix(strrchr(mapping->file->path, '/'), "/jit-"))
            fd = file_access_open(mapping, &memory->process->lineage, &valid_from);
    }
    return fd;
}

/* Anyone can put anything in /tmp, and an earlier process may have had the same number. */
static int open_perf_map(uint32_t pid)
{
    struct procfs_identity identity;
    struct procfs_stat process;
    if (!procfs_read_identity(pid, &identity) || !procfs_read_stat(pid, &process))
        return -1;
    g_autofree char *path = g_strdup_printf("/tmp/perf-%u.map", identity.own_pid);
    int fd = file_access_open_in_root(pid, path, false);
    int64_t started = process.started_boot_ns + clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
    struct stat status;
    if (fd >= 0 &&
        (fstat(fd, &status) || status.st_uid != identity.file_uid || status.st_nlink != 1 ||
         timespec_ns(status.st_mtim) < started - FILE_TIME_SLACK_NS)) {
        close(fd);
        return -1;
    }
    return fd;
}

static void open_log(struct attachment *attachment, const struct process_memory *memory)
{
    struct code_log *log = &attachment->log;
    struct stat status;
    if (log->fd >= 0 && (log->is_jitdump || fstat(log->fd, &status) || status.st_nlink))
        return;
    int fd = open_jitdump(memory, memory->recent);
    fd = fd < 0 ? open_jitdump(memory, memory->older) : fd;
    bool is_jitdump = fd >= 0;
    fd = is_jitdump ? fd : open_perf_map(process_pid(memory->process));
    if (fd < 0)
        return;
    if (log->fd >= 0) /* another map has been put in its place */
        close(log->fd);
    *log = (struct code_log){.fd = fd, .is_jitdump = is_jitdump};
}

/* False if entries are still unread, so that any name might be out of date. */
static bool catch_up(struct attachment *attachment, const struct process_memory *memory,
                     int64_t time_ns)
{
    if (time_ns <= attachment->current_until_ns)
        return true;
    int64_t now = now_ns();
    size_t bytes_before = attachment->map.bytes;
    open_log(attachment, memory);
    bool is_current =
        attachment->log.fd < 0 || code_log_read(&attachment->log, &attachment->map, time_ns);
    attachment->jit->bytes += attachment->map.bytes - bytes_before;
    if (is_current) /* a jitdump has times, and is read in step with the samples */
        attachment->current_until_ns = attachment->log.is_jitdump ? time_ns : now;
    return is_current;
}

static void read_stack(void *state G_GNUC_UNUSED, const struct runtime_sample *sample,
                       struct runtime_stack *stack)
{
    const struct native_stack *native = sample->native;
    struct attachment *attachment =
        (struct attachment *)native->memory->process->runtimes[RUNTIME_JIT];
    if (!attachment || !io_lock_acquire(&attachment->lock))
        return;
    bool is_current = catch_up(attachment, native->memory, sample->time_ns);
    memset(stack->is_interpreter, 0, native->depth);
    for (size_t i = 0; is_current && i < native->depth && stack->depth < MAX_STACK_DEPTH; i++) {
        const struct placed_frame *frame = &native->frames[i];
        struct jit_code *code =
            frame->region->mapping->file ? NULL : code_map_find(&attachment->map, frame->pc);
        if (!code)
            continue;
        code->was_sampled = true;
        stack->frames[stack->depth++] = (struct runtime_frame){
            {code->name_hash, SOURCE_JIT}, i, true, g_atomic_rc_box_acquire(code)};
    }
    io_lock_release(&attachment->lock);
}

static void name_frame(const struct runtime_frame *frame, struct frame_name *name)
{
    const struct jit_code *code = frame->subject;
    name->source = SOURCE_JIT;
    name->module.path = "[jit]";
    source_lines_add(&name->lines, (struct source_line){.name = g_strdup(code->name)});
}

static size_t sweep(void *state)
{
    return ((struct jit *)state)->bytes;
}

const struct runtime_type jit_runtime = {
    .create = create,
    .destroy = g_free,
    .attach = attach,
    .read_stack = read_stack,
    .name_frame = name_frame,
    .sweep = sweep,
};
