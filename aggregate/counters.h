/* What the daemon counts about its own work. Any thread may read or add to these. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "bpf/python_contract.h"

#define OUTCOME_COUNT (WALK_FAILED + 1)

#define DEBUG_INFO_OUTCOMES(X)                                                                     \
    X(READ, read)                                                                                  \
    X(FAILED, failed)                                                                              \
    X(MISSING, missing)

enum debug_info_outcome {
#define X(constant, name) DEBUG_INFO_##constant,
    DEBUG_INFO_OUTCOMES(X)
#undef X
        DEBUG_INFO_OUTCOME_COUNT
};

struct counters {
    _Atomic uint64_t samples[OUTCOME_COUNT]; /* in a window, by enum walk_state */
    _Atomic uint64_t failures[FAILURE_COUNT];
    _Atomic uint64_t python_errors[PYTHON_ERROR_COUNT];
    _Atomic uint64_t lost_to_full_queue;
    _Atomic uint64_t handovers;
    _Atomic uint64_t sideband_losses;
    _Atomic uint64_t windows_shed, cache_sheds;
    _Atomic uint64_t debug_info_files[DEBUG_INFO_OUTCOME_COUNT];

    _Atomic int64_t last_sample_ns, history_oldest_ns;
    _Atomic size_t kernel_bytes, history_bytes, symbol_bytes, runtime_bytes, queue_bytes,
        reply_bytes;
    _Atomic size_t other_bytes;
    _Atomic size_t max_queue_bytes;                /* as in struct memory_plan */
    atomic_uint attached_processes[RUNTIME_COUNT]; /* some may have just ended */
    atomic_uint processes, cpus_online, cpus_attached;
};

static inline bool queue_has_room(const struct counters *counters)
{
    return counters->queue_bytes <= counters->max_queue_bytes;
}

static inline const char *outcome_name(enum walk_state outcome)
{
    static const char *const names[OUTCOME_COUNT] = {
        [WALK_COMPLETE] = "complete", [WALK_TRUNCATED] = "truncated", [WALK_FAILED] = "failed"};
    return names[outcome];
}

static inline const char *runtime_name(enum runtime_id runtime)
{
    static const char *const names[RUNTIME_COUNT] = {
#define X(constant, name) #name,
        RUNTIMES(X)
#undef X
    };
    return names[runtime];
}
