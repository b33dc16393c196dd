#include "aggregate/memory_plan.h"

#define BASELINE_BYTES ((size_t)12 << 20) /* code, libraries and thread stacks */
#define LEAST_WORKING_BYTES ((size_t)8 << 20)
#define MAX_QUEUE_BYTES ((size_t)16 << 20)

static size_t less(size_t bytes, size_t taken)
{
    return bytes - MIN(bytes, taken);
}

/* The catalog's tables are reused but never shrink, so they have a cap of their own, and it is the
 * windows that give way to everything else. */
struct memory_plan memory_plan_make(const struct memory_use *use)
{
    size_t available = less(use->limit, BASELINE_BYTES + use->kernel);
    size_t lasting = available / 4 * 3;
    size_t beside_windows = use->store.catalog_held + use->caches + use->other;
    struct memory_plan plan = {
        .queue = MIN(MAX_QUEUE_BYTES, available / 12),
        .store = {available / 2, MAX(available / 32, less(lasting, beside_windows))},
        .is_tight = beside_windows + use->store.windows > lasting / 16 * 15,
    };
    plan.sheds_caches =
        (plan.is_tight && use->caches > available / 16) || use->caches > lasting / 3;
    /* While a reply is built and read, the history may grow by a little. */
    size_t taken = MIN(beside_windows + use->store.windows + available / 16, lasting);
    plan.replies = available - taken - plan.queue / 4 * 5;
    return plan;
}

size_t memory_plan_other(const struct memory_use *use, size_t resident, size_t passing)
{
    return less(resident, BASELINE_BYTES + use->store.catalog_held + use->store.windows +
                              use->caches + passing);
}

size_t memory_plan_least_limit(size_t kernel)
{
    return BASELINE_BYTES + kernel + LEAST_WORKING_BYTES;
}
