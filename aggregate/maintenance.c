#include "aggregate/maintenance.h"

#include <malloc.h>

#include "aggregate/memory_plan.h"
#include "aggregate/process/procfs.h"
#include "bpf/error.h"

#define USUAL_IDLE_SWEEPS (unsigned)(120 * SECOND_NS / MAINTENANCE_INTERVAL_NS)
#define LARGE_TABLE_BYTES ((size_t)256 << 10)

static struct memory_use current_use(const struct pipeline *pipeline)
{
    const struct counters *counters = pipeline->counters;
    return (struct memory_use){pipeline->options.memory_limit_bytes, counters->kernel_bytes,
                               counters->symbol_bytes + counters->runtime_bytes,
                               counters->other_bytes, store_bytes(pipeline->store)};
}

static struct memory_use measured_use(const struct pipeline *pipeline)
{
    const struct counters *counters = pipeline->counters;
    struct memory_use use = current_use(pipeline);
    use.other = memory_plan_other(&use, procfs_own_memory().resident_bytes,
                                  counters->queue_bytes + counters->reply_bytes);
    return use;
}

size_t maintenance_spare_bytes(const struct pipeline *pipeline)
{
    struct memory_use use = measured_use(pipeline);
    size_t share = memory_plan_make(&use).replies;
    return share - MIN(share, pipeline->counters->reply_bytes);
}

static void follow_plan(const struct pipeline *pipeline, int64_t now)
{
    struct counters *counters = pipeline->counters;
    struct memory_use use = current_use(pipeline);
    struct memory_plan plan = memory_plan_make(&use);
    counters->max_queue_bytes = plan.queue;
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
    if (!g_mutex_trylock(&pipeline->store->reading))
        return;
    if (is_tight)
        malloc_trim(0);
    pipeline->counters->other_bytes = measured_use(pipeline).other;
    g_mutex_unlock(&pipeline->store->reading);
}

static void sweep_files(const struct pipeline *pipeline, unsigned max_idle_sweeps)
{
    struct counters *counters = pipeline->counters;
    size_t before = counters->symbol_bytes;
    size_t after =
        file_table_sweep(pipeline->files, max_idle_sweeps) + kernel_names_bytes(pipeline->kernel);
    counters->symbol_bytes = after;
    counters->cache_sheds +=
        max_idle_sweeps < USUAL_IDLE_SWEEPS && after + LARGE_TABLE_BYTES < before;
}

static struct memory_plan plan_with(const struct pipeline *pipeline, size_t more_cache_bytes)
{
    struct memory_use use = current_use(pipeline);
    use.caches += more_cache_bytes;
    return memory_plan_make(&use);
}

/* Files that are not in use go first, and then all; but not for nothing, or a table that alone is
 * too large would be read again and again. */
void maintenance_make_room(const struct pipeline *pipeline, size_t bytes)
{
    struct counters *counters = pipeline->counters;
    for (unsigned idle = 2; bytes >= LARGE_TABLE_BYTES && idle-- > 0;)
        if (plan_with(pipeline, bytes).sheds_caches &&
            counters->symbol_bytes > kernel_names_bytes(pipeline->kernel) + LARGE_TABLE_BYTES)
            sweep_files(pipeline, idle);
    counters->symbol_bytes += bytes;
    if (bytes >= LARGE_TABLE_BYTES) {
        follow_plan(pipeline, now_ns());
        malloc_trim(0);
    }
}

void maintenance_run(const struct pipeline *pipeline)
{
    if (pipeline->debug_info)
        debug_info_wake(pipeline->debug_info);
    labeller_sweep(pipeline->labeller);
    outcomes_expire(pipeline->outcomes, now_ns());

    /* Symbol tables can be read again, and history cannot, so they go first. */
    measure_other(pipeline, false);
    struct memory_plan plan = plan_with(pipeline, 0);
    sweep_files(pipeline, plan.sheds_caches ? 1 : USUAL_IDLE_SWEEPS);
    pipeline->counters->runtime_bytes = runtimes_sweep(pipeline->runtimes);
    if (plan.is_tight)
        measure_other(pipeline, true);
    follow_plan(pipeline, now_ns());
}
