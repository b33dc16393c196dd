#include "aggregate/inspection.h"

#define MAX_FILES_OPENED_AHEAD 256

struct inspection_job {
    struct job job;
    struct pipeline *pipeline;
    struct process_snapshot snapshot;
    bool is_newcomer;
};

static void inspect_mappings(const struct inspection_job *job, const struct process_memory *memory,
                             const struct address_space *layer)
{
    unsigned opened = 0;
    for (const struct mapping *mapping = address_space_next(layer, 0); mapping;
         mapping = address_space_next(layer, mapping->end)) {
        bool keep_open = job->is_newcomer && opened < MAX_FILES_OPENED_AHEAD;
        if (!mapping->file || (mapping->file->is_plain && !keep_open))
            continue;
        struct code_region region = {mapping, mapping_binary(mapping, &memory->process->lineage)};
        opened++;
        if (region.binary && !runtimes_inspect(job->pipeline->runtimes, memory, &region)) {
            mapping->file->is_plain = true;
            if (!keep_open)
                mapped_file_close(mapping->file);
        }
        binary_unref(region.binary);
    }
}

static void run_inspection(struct job *generic)
{
    g_autofree struct inspection_job *job = (struct inspection_job *)generic;
    struct process_memory memory = process_memory_load(&job->snapshot, job->pipeline->files, 0);
    inspect_mappings(job, &memory, memory.recent);
    inspect_mappings(job, &memory, memory.older);
    uint64_t cgroup_id = memory.process->exec_cgroup_id;
    if (cgroup_id)
        process_labels_unref(labeller_find(job->pipeline->labeller, memory.process, cgroup_id, 0));
    job->pipeline->counters->queue_bytes -= sizeof *job;
    process_snapshot_clear(&job->snapshot);
}

void inspection_add(struct pipeline *pipeline, struct process *process, bool is_newcomer)
{
    if (!queue_has_room(pipeline->counters))
        return;
    struct inspection_job *job = g_new(struct inspection_job, 1);
    *job = (struct inspection_job){
        {.run = run_inspection}, pipeline, process_snapshot_take(process), is_newcomer};
    pipeline->counters->queue_bytes += sizeof *job;
    /* A newcomer may end soon, and its Python frames are lost until it is attached. */
    (is_newcomer ? workers_add_first : workers_add)(pipeline->workers, &job->job);
}
