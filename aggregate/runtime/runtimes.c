#include "aggregate/runtime/runtimes.h"

#include "aggregate/runtime/cpython/cpython.h"
#include "aggregate/runtime/jit/jit.h"

static const struct runtime_type *const types[RUNTIME_COUNT] = {
    [RUNTIME_CPYTHON] = &cpython_runtime,
    [RUNTIME_JIT] = &jit_runtime,
};

#define FOR_EACH_RUNTIME(id)                                                                       \
    for (enum runtime_id id = RUNTIME_NATIVE + 1; (id) < RUNTIME_COUNT; (id)++)

struct runtimes {
    struct sampler *sampler;
    struct counters *counters;
    void *states[RUNTIME_COUNT];
};

struct runtimes *runtimes_new(struct sampler *sampler, struct counters *counters)
{
    struct runtimes *runtimes = g_new(struct runtimes, 1);
    *runtimes = (struct runtimes){sampler, counters};
    FOR_EACH_RUNTIME (id)
        runtimes->states[id] = types[id]->create(sampler, counters);
    return runtimes;
}

void runtimes_free(struct runtimes *runtimes)
{
    if (!runtimes)
        return;
    FOR_EACH_RUNTIME (id)
        types[id]->destroy(runtimes->states[id]);
    g_free(runtimes);
}

/* NULL if another worker hangs on the file, so that it cannot be told yet. */
static const struct runtime_file *recognise(struct binary *binary)
{
    if (!binary->runtime_file && binary_lock(binary)) {
        struct runtime_file *file = binary->runtime_file;
        FOR_EACH_RUNTIME (id)
            file = file || !types[id]->recognise ? file : types[id]->recognise(binary->elf);
        binary->runtime_file = file ? file : g_new0(struct runtime_file, 1);
        binary_unlock(binary);
    }
    return binary->runtime_file;
}

static bool has_code_of(const struct code_region *region, enum runtime_id id)
{
    if (!types[id]->recognise)
        return !region->mapping->file;
    const struct runtime_file *file = region->binary ? recognise(region->binary) : NULL;
    return file && file->runtime == id;
}

static const struct code_region *find_region(const struct native_stack *native, enum runtime_id id)
{
    for (size_t i = 0; i < native->region_count; i++)
        if (has_code_of(&native->regions[i], id))
            return &native->regions[i];
    return NULL;
}

static void attach(struct runtimes *runtimes, enum runtime_id id,
                   const struct process_memory *memory, const struct code_region *region)
{
    struct process *process = memory->process;
    if (process->executable_key &&
        types[id]->recognise) /* its next run may be too short to wait for a drain */
        sampler_announce_every_exec(runtimes->sampler, process->executable_key);
    if (process->runtimes[id] || process->exited || !io_lock_acquire(&process->lock))
        return;
    struct runtime_attachment *attachment = types[id]->attach(runtimes->states[id], memory, region);
    io_lock_release(&process->lock);
    if (!attachment)
        return;
    attachment->process_count = &runtimes->counters->attached_processes[id];
    process_attach(process, id, attachment);
    g_atomic_rc_box_release_full(attachment, attachment->clear);
}

bool runtimes_inspect(struct runtimes *runtimes, const struct process_memory *memory,
                      const struct code_region *region)
{
    const struct runtime_file *file = recognise(region->binary);
    if (file && file->runtime != RUNTIME_NATIVE)
        attach(runtimes, file->runtime, memory, region);
    return !file || file->runtime != RUNTIME_NATIVE;
}

void runtimes_take_record(struct runtimes *runtimes, const struct record_header *record,
                          size_t size)
{
    enum runtime_id id = record->kind - RECORD_RUNTIME;
    types[id]->take_record(runtimes->states[id], record, size);
}

void runtimes_read_stack(struct runtimes *runtimes, struct runtime_sample sample,
                         struct runtime_stack *stack)
{
    memset(stack, 0, offsetof(struct runtime_stack, is_interpreter));
    const struct native_stack *native = sample.native;
    enum runtime_id walked = sample.record->runtime;
    FOR_EACH_RUNTIME (id) {
        if (walked != RUNTIME_NATIVE && id != walked)
            continue;
        sample.region = find_region(native, id);
        if (!sample.region && id != walked)
            continue;
        if (sample.region && !native->memory->process->runtimes[id])
            attach(runtimes, id, native->memory, sample.region);
        stack->type = types[id];
        stack->type->read_stack(runtimes->states[id], &sample, stack);
        return;
    }
}

size_t runtimes_sweep(struct runtimes *runtimes)
{
    size_t bytes = 0;
    FOR_EACH_RUNTIME (id)
        bytes += types[id]->sweep(runtimes->states[id]);
    return bytes;
}
