#include "aggregate/intake.h"

#include "aggregate/inspection.h"
#include "aggregate/process/procfs.h"
#include "aggregate/repeats.h"

/* A program that BPF announces is looked at this long after its exec, by when its loader has mapped
 * its libraries; and again at each fourfold of that, in case the loader was slow. */
#define FIRST_LOOK_NS (3 * MILLISECOND_NS)
#define LAST_LOOK_NS (200 * MILLISECOND_NS)
#define MAX_NEWCOMERS 256

/* In between, processes are read as their samples need them. There are two rescans in this time,
 * since the kernel reports a loss only with its next record, which may be after the first. */
#define RESCAN_INTERVAL_NS (10 * SECOND_NS)

struct intake {
    struct pipeline *pipeline;
    struct counters *counters;
    struct process_table *processes;
    struct sideband *sideband;
    struct repeats *repeats;
    struct time_range window; /* until the drain in progress */
    bool has_lost_records;
    int64_t rescanned_ns[2]; /* after a loss; the earlier first */
    GPtrArray *to_inspect;   /* newcomers, and processes that have mapped what may be a runtime */
    unsigned newcomers;
    unsigned cpu_count;
    struct stack_copy *stacks[]; /* of the hand-over that each CPU is sending */
};

static bool queue_is_full(const struct intake *intake)
{
    return intake->counters->queue_bytes > intake->counters->max_queue_bytes / 4 * 5;
}

static void submit(void *context, struct sample *sample, uint32_t count)
{
    struct intake *intake = context;
    if (!queue_is_full(intake))
        pipeline_add_sample(intake->pipeline, sample, count, intake->window);
    else
        intake->counters->lost_to_full_queue += count;
}

static void await_inspection(struct intake *intake, struct process *process)
{
    if (!process->awaits_inspection)
        g_ptr_array_add(intake->to_inspect, process_ref(process));
    process->awaits_inspection = true;
}

static void apply_event(void *context, const struct sideband_event *event)
{
    struct intake *intake = context;
    if (event->kind == SIDEBAND_LOST) {
        intake->counters->sideband_losses++;
        intake->has_lost_records = true;
    }
    struct process *process = process_table_apply(intake->processes, event);
    if (process)
        await_inspection(intake, process);
}

struct intake *intake_new(struct pipeline *pipeline, int64_t start_ns)
{
    const struct sampler_tables *tables = sampler_tables(pipeline->sampler);
    struct intake *intake = g_malloc0(sizeof *intake + tables->cpu_count * sizeof(void *));
    *intake = (struct intake){
        .pipeline = pipeline,
        .counters = pipeline->counters,
        .processes = process_table_new(pipeline->files),
        .sideband = sideband_new(tables->cpu_count, apply_event, intake),
        .repeats = repeats_new(tables->cpus, tables->cpu_count, submit, intake),
        .window.from_ns = start_ns,
        .to_inspect = g_ptr_array_new_with_free_func((GDestroyNotify)process_unref),
        .cpu_count = tables->cpu_count,
    };
    return intake;
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    for (unsigned cpu = 0; cpu < intake->cpu_count; cpu++)
        stack_copy_free(intake->stacks[cpu]);
    g_ptr_array_unref(intake->to_inspect);
    repeats_free(intake->repeats);
    sideband_free(intake->sideband);
    process_table_free(intake->processes);
    g_free(intake);
}

struct sideband *intake_sideband(const struct intake *intake)
{
    return intake->sideband;
}

static struct process *process_at(struct intake *intake, uint32_t pid, uint64_t time_ns)
{
    sideband_replay_until(intake->sideband, (int64_t)time_ns);
    return process_table_get(intake->processes, pid);
}

static void take_sample(struct intake *intake, const struct sample_record *record, size_t size)
{
    struct stack_copy *stack = g_steal_pointer(&intake->stacks[record->header.cpu]);
    struct process *process = process_at(intake, record->pid, record->time_ns);
    if (!sample_is_handover(record))
        g_clear_pointer(&stack,
                        stack_copy_free); /* the ring had no room for the sample that it was for */
    struct sample *sample = sample_new(record, size, process, stack);
    if (sample_is_handover(record))
        intake->counters->handovers++;
    else
        repeats_claim(intake->repeats, sample);
    submit(intake, sample, 1);
    sample_unref(sample);
}

static void take_exec(struct intake *intake, const struct exec_record *record)
{
    struct process *process = process_at(intake, record->pid, record->time_ns);
    if (intake->newcomers == MAX_NEWCOMERS || process->look_after_ns)
        return;
    intake->newcomers++;
    process->executable_key = record->executable_key;
    process->exec_cgroup_id = record->cgroup_id;
    process->exec_ns = (int64_t)record->time_ns;
    process->look_after_ns = FIRST_LOOK_NS;
    await_inspection(intake, process);
}

void intake_record(struct intake *intake, const struct record_header *record, size_t size)
{
    struct stack_copy **stack = &intake->stacks[record->cpu];
    const struct handover_record *handover = (const void *)record;
    switch (record->kind) {
    case RECORD_SAMPLE:
        take_sample(intake, (const void *)record, size);
        break;
    case RECORD_HANDOVER:
        g_clear_pointer(stack, stack_copy_free);
        if (queue_has_room(intake->counters))
            *stack = stack_copy_new(handover);
        break;
    case RECORD_STACK_PAGE:
        if (*stack)
            stack_copy_add(*stack, (const void *)record);
        break;
    case RECORD_EXEC:
        take_exec(intake, (const void *)record);
        break;
    default:
        runtimes_take_record(intake->pipeline->runtimes, record, size);
    }
}

/* Returns whether it is a newcomer that is due for another look. */
static bool inspect(struct intake *intake, struct process *process, int64_t now)
{
    bool is_newcomer = process->look_after_ns;
    if (process->inspected_changes != process->mapping_changes && (is_newcomer || !process->exited))
        inspection_add(intake->pipeline, process, is_newcomer);
    process->inspected_changes = process->mapping_changes;
    if (!is_newcomer)
        return false;
    while (process->exec_ns + process->look_after_ns <= now)
        process->look_after_ns *= 4;
    if (process->exited || process_runtime(process) || process->look_after_ns > LAST_LOOK_NS) {
        process->look_after_ns = 0;
        intake->newcomers--;
    }
    return process->look_after_ns;
}

static void inspect_processes(struct intake *intake, int64_t now)
{
    for (unsigned i = intake->to_inspect->len; i-- > 0;) {
        struct process *process = intake->to_inspect->pdata[i];
        process->awaits_inspection = inspect(intake, process, now);
        if (!process->awaits_inspection)
            g_ptr_array_remove_index_fast(intake->to_inspect, i);
    }
}

int64_t intake_next_look_ns(const struct intake *intake)
{
    int64_t next = INT64_MAX;
    for (unsigned i = 0; i < intake->to_inspect->len; i++) {
        const struct process *process = intake->to_inspect->pdata[i];
        next = MIN(next, process->exec_ns + process->look_after_ns);
    }
    return next;
}

void intake_drain(struct intake *intake)
{
    int64_t now = intake->window.until_ns = now_ns();
    /* If the ring is not emptied, the side band must not run ahead of the samples left in it. */
    if (sampler_drain(intake->pipeline->sampler))
        sideband_replay_until(intake->sideband, now);
    inspect_processes(intake, now);
}

int64_t intake_close_window(struct intake *intake)
{
    intake_drain(intake);
    repeats_collect(intake->repeats, intake->window.until_ns);
    return intake->window.from_ns = intake->window.until_ns;
}

static void inspect_every_process(struct intake *intake)
{
    g_autoptr(GArray) pids = procfs_list();
    for (unsigned i = 0; i < pids->len; i++) {
        uint32_t pid = g_array_index(pids, uint32_t, i);
        inspection_add(intake->pipeline, process_table_get(intake->processes, pid), false);
    }
}

void intake_rescan(struct intake *intake)
{
    struct sideband_event lost = {.kind = SIDEBAND_LOST, .time_ns = now_ns()};
    process_table_apply(intake->processes, &lost);
    inspect_every_process(intake);
}

void intake_reap(struct intake *intake)
{
    int64_t now = intake->window.until_ns;
    if (intake->has_lost_records && now - intake->rescanned_ns[0] >= RESCAN_INTERVAL_NS) {
        inspect_every_process(intake);
        intake->has_lost_records = false;
        intake->rescanned_ns[0] = intake->rescanned_ns[1];
        intake->rescanned_ns[1] = now;
    }
    process_table_reap(intake->processes);
    intake->counters->processes = process_table_size(intake->processes);
}
