#include "aggregate/maintenance.h"

#include <malloc.h>

#include "aggregate/memory_plan.h"
#include "aggregate/process/procfs.h"
#include "bpf/error.h"

#define MAX_IDLE_FILE_NS (120 * SECOND_NS)

static struct memory_use current_use(const struct pipeline *pipeline)
{
    const struct counters *counters = pipeline->counters;
    return (struct memory_use){pipeline->options.memory_limit_bytes, counters->kernel_bytes,
                               counters->symbol_bytes + counters->runtime_bytes,
                               counters->other_bytes, store_bytes(pipeline->store)};
}

static void follow_plan(const struct pipeline *pipeline, int64_t now)
{
    struct counters *counters = pipeline->counters;
    struct memory_use use = current_use(pipeline);
    struct memory_plan plan = memory_plan_make(&use);
    counters->max_queue_bytes = plan.queue;
    counters->max_reply_bytes = plan.replies;
    struct store_status status = store_maintain(pipeline->store, now, plan.store);
    counters->history_bytes = status.bytes.catalog_held + status.bytes.windows;
    counters->history_oldest_ns = status.oldest_ns;
    counters->windows_shed = status.windows_shed;
}

bool maintenance_begin(const struct pipeline *pipeline, GError **error)
{
    size_t least = memory_plan_least_limit(pipeline->counters->kernel_bytes);
    if (pipeline->options.memory_limit_bytes < least)
        return FAIL(error, "--memory.limit: with this host's CPUs it must be at least %zuMiB",
                    (least >> 20) + 1);
    follow_plan(pipeline, now_ns());
    return true;
}

/* A reply in the making is not counted: reading must not cost history. */
static void measure_other(const struct pipeline *pipeline, bool is_tight)
{
    struct counters *counters = pipeline->counters;
    if (!g_mutex_trylock(&pipeline->store->reading))
        return;
    if (is_tight)
        malloc_trim(0);
    struct memory_use use = current_use(pipeline);
    counters->other_bytes = memory_plan_other(&use, procfs_own_memory().resident_bytes,
                                              counters->queue_bytes + counters->reply_bytes);
    g_mutex_unlock(&pipeline->store->reading);
}

static void sweep_caches(const struct pipeline *pipeline, bool must_shed)
{
    struct counters *counters = pipeline->counters;
    size_t before = counters->symbol_bytes;
    counters->symbol_bytes =
        file_table_sweep(pipeline->files,
                         must_shed ? 1 : MAX_IDLE_FILE_NS / MAINTENANCE_INTERVAL_NS) +
        kernel_names_bytes(pipeline->kernel);
    counters->cache_sheds += must_shed && counters->symbol_bytes < before;
    counters->runtime_bytes = runtimes_sweep(pipeline->runtimes);
}

void maintenance_run(const struct pipeline *pipeline)
{
    if (pipeline->debug_info)
        debug_info_wake(pipeline->debug_info);
    labeller_sweep(pipeline->labeller);
    outcomes_expire(pipeline->outcomes, now_ns());

    /* Symbol tables can be read again, and history cannot, so they go first. */
    measure_other(pipeline, false);
    struct memory_use use = current_use(pipeline);
    struct memory_plan plan = memory_plan_make(&use);
    sweep_caches(pipeline, plan.sheds_caches);
    if (plan.is_tight)
        measure_other(pipeline, true);
    follow_plan(pipeline, now_ns());
}
