#include "aggregate/pipeline.h"

#include "aggregate/maintenance.h"
#include "aggregate/new_frames.h"
#include "aggregate/unwind/host_walk.h"
#include "aggregate/unwind/process_view.h"

struct pipeline *pipeline_new(const struct pipeline_options *options, struct sampler *sampler,
                              struct counters *counters, int64_t start_ns)
{
    const struct sampler_tables *tables = sampler_tables(sampler);
    struct pipeline *pipeline = g_new(struct pipeline, 1);
    *pipeline = (struct pipeline){
        .options = *options,
        .sampler = sampler,
        .counters = counters,
        .workers = workers_new(),
        .files = file_table_new(),
        .rules = rule_cache_new(tables->rule_lines, tables->rule_line_count, tables->rules),
        .store = store_new(start_ns, options->retention_ns),
        .kernel = kernel_names_new(),
        .outcomes = outcomes_new(),
        .labeller = labeller_new(&options->labels),
        .runtimes = runtimes_new(sampler, counters),
    };
    counters->history_oldest_ns = start_ns;
    return pipeline;
}

bool pipeline_start_debug_info(struct pipeline *pipeline, GError **error)
{
    const struct pipeline_options *options = &pipeline->options;
    pipeline->debug_info = debug_info_new(options->debuginfod_urls, options->debuginfod_cache,
                                          pipeline->store, pipeline->counters, error);
    return pipeline->debug_info;
}

void pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    debug_info_free(pipeline->debug_info);
    labeller_free(pipeline->labeller);
    outcomes_free(pipeline->outcomes);
    runtimes_free(pipeline->runtimes);
    kernel_names_free(pipeline->kernel);
    store_free(pipeline->store);
    rule_cache_free(pipeline->rules);
    file_table_free(pipeline->files);
    g_free(pipeline);
}

static void unwind(const struct pipeline *pipeline, const struct sample *sample,
                   struct native_stack *stack)
{
    const struct sample_record *record = &sample->record;
    bool view_was_right = native_stack_adopt(stack, record);
    if (view_was_right && !sample_is_handover(record))
        return;
    if (view_was_right && sample->stack)
        host_walk(stack, sample->stack, record->initial_sp, pipeline->rules);
    else if (view_was_right)
        native_stack_fail(stack, FAILURE_QUEUE_FULL);
    process_view_update(pipeline->sampler, record, stack, !view_was_right);
}

static const char *fallback_service(const struct sample_record *record, const char *executable)
{
    if (executable)
        return strrchr(executable, '/') ? strrchr(executable, '/') + 1 : executable;
    return record->in_kernel && !record->initial_sp ? "kernel" : record->comm;
}

static void set_labels(const struct pipeline_options *options, const struct sample_record *record,
                       const struct process_memory *memory, const struct process_labels *known,
                       struct label_value *labels)
{
    for (enum label label = 0; label < LABEL_COUNT; label++)
        labels[label].text = known->texts[label];
    labels[LABEL_COMM].text = record->comm;
    labels[LABEL_EXE].text = memory->executable ? memory->executable->path : NULL;
    if (!labels[LABEL_SERVICE].text)
        labels[LABEL_SERVICE].text = fallback_service(record, labels[LABEL_EXE].text);
    labels[LABEL_PID] = label_number(record->pid);
    labels[LABEL_UID] = label_number(record->uid);
    if (options->label_tid)
        labels[LABEL_TID] = label_number(record->tid);
    if (options->label_thread)
        labels[LABEL_THREAD].text = record->thread;
    if (options->label_cpu)
        labels[LABEL_CPU] = label_number(record->header.cpu);
}

struct sample_job {
    struct job job;
    struct pipeline *pipeline;
    struct sample *sample;
    uint32_t count;
    struct time_range window;
};

static void count_outcome(const struct sample_job *job, const struct native_stack *native,
                          const struct stack_builder *builder, const struct label_value *labels)
{
    struct counters *counters = job->pipeline->counters;
    counters->samples[builder->outcome] += job->count;
    if (builder->outcome == WALK_FAILED)
        counters->failures[builder->failure] += job->count;
    counters->last_sample_ns = job->window.until_ns;

    const struct process_memory *memory = native->memory;
    const struct placed_frame *last = native->depth ? &native->frames[native->depth - 1] : NULL;
    const struct mapped_file *last_file = last ? last->region->mapping->file : NULL;
    struct sample_outcome outcome = {
        .record = &job->sample->record,
        .count = job->count,
        .labels = labels,
        .runtime = job->sample->record.runtime ? job->sample->record.runtime
                                               : process_runtime(memory->process),
        .outcome = builder->outcome,
        .failure = builder->failure,
        .last_file = last_file ? last_file->path : NULL,
        .last_offset = last_file ? frame_file_offset(last) : 0,
    };
    outcomes_add(job->pipeline->outcomes, &outcome, job->window.until_ns);
}

static void run_sample(struct job *generic)
{
    g_autofree struct sample_job *job = (struct sample_job *)generic;
    const struct pipeline *pipeline = job->pipeline;
    const struct sample_record *record = &job->sample->record;
    struct process_memory memory =
        process_memory_load(&job->sample->snapshot, pipeline->files, record->initial_sp);
    struct native_stack native;
    native_stack_init(&native, &memory);
    unwind(pipeline, job->sample, &native);

    struct runtime_stack runtime;
    int64_t time_ns = MAX((int64_t)record->time_ns, job->window.from_ns);
    runtimes_read_stack(pipeline->runtimes,
                        (struct runtime_sample){record, job->count, time_ns, &native}, &runtime);

    struct stack_builder builder;
    struct name_sources sources = {pipeline->kernel, pipeline->options.debug_directories};
    stack_builder_build(&builder, sources, record, &native, &runtime);
    struct new_frames new_frames;
    new_frames.pipeline = pipeline;
    new_frames.builder = &builder;
    new_frames.count = 0;
    struct store_sample stored = {.window = job->window,
                                  .count = job->count,
                                  .frames = builder.keys,
                                  .depth = builder.depth,
                                  .name_frame = new_frames_name,
                                  .context = &new_frames};
    struct process_labels *labels =
        labeller_find(pipeline->labeller, memory.process, record->cgroup_id, record->initial_sp);
    set_labels(&pipeline->options, record, &memory, labels, stored.labels);
    store_add(pipeline->store, &stored);
    new_frames_ask_for_lines(&new_frames);

    count_outcome(job, &native, &builder, stored.labels);
    process_labels_unref(labels);
    pipeline->counters->queue_bytes -= sizeof *job + job->sample->bytes;
    runtime_stack_clear(&runtime);
    native_stack_clear(&native);
    sample_unref(job->sample);
}

void pipeline_add_sample(struct pipeline *pipeline, struct sample *sample, uint32_t count,
                         struct time_range window)
{
    struct sample_job *job = g_new(struct sample_job, 1);
    *job = (struct sample_job){{.run = run_sample}, pipeline, sample_ref(sample), count, window};
    pipeline->counters->queue_bytes += sizeof *job + sample->bytes;
    workers_add(pipeline->workers, &job->job);
}

struct chore {
    struct job job;
    struct pipeline *pipeline;
};

static void add_chore(struct pipeline *pipeline, void (*run)(struct job *job))
{
    struct chore *chore = g_new(struct chore, 1);
    *chore = (struct chore){{.run = run}, pipeline};
    workers_add(pipeline->workers, &chore->job);
}

static void run_kernel_symbols(struct job *generic)
{
    g_autofree struct chore *job = (struct chore *)generic;
    kernel_names_load(job->pipeline->kernel);
}

void pipeline_add_kernel_symbols(struct pipeline *pipeline)
{
    add_chore(pipeline, run_kernel_symbols);
}

static void run_maintenance(struct job *generic)
{
    g_autofree struct chore *job = (struct chore *)generic;
    maintenance_run(job->pipeline);
}

void pipeline_add_maintenance(struct pipeline *pipeline)
{
    if (queue_has_room(pipeline->counters))
        add_chore(pipeline, run_maintenance);
}
