/* How samples have fared, for each process and each executable that was sampled lately. Both sets
 * are bounded. Any thread may call these; the lock is held only to count or to copy. */
#pragma once

#include <glib.h>

#include "aggregate/counters.h"
#include "aggregate/store/labels.h"

#define MAX_LISTED_PROCESSES 2048
#define MAX_LISTED_EXECUTABLES 100
#define OTHER_EXECUTABLES "other"

struct tally {
    uint64_t samples[OUTCOME_COUNT];
    uint64_t failures[FAILURE_COUNT];
    int64_t last_sample_ns;
};

/* Strings are GRefStrings, and may be NULL. */
struct process_outcomes {
    uint32_t pid, uid;
    enum runtime_id runtime;
    char *labels[LABEL_COUNT]; /* those that are text, and not a thread's */
    struct tally tally;
    enum unwind_failure last_failure;
    char *last_failure_file; /* of the frame whose caller was not found */
    uint64_t last_failure_offset;
};

struct executable_outcomes {
    char name[64];
    struct tally tally;
};

struct sample_outcome {
    const struct sample_record *record;
    uint32_t count;
    const struct label_value *labels;
    enum runtime_id runtime;
    enum walk_state outcome;
    enum unwind_failure failure;
    const char *last_file; /* may be NULL */
    uint64_t last_offset;
};

struct outcomes;

struct outcomes *outcomes_new(void);
void outcomes_free(struct outcomes *outcomes);

void outcomes_add(struct outcomes *outcomes, const struct sample_outcome *sample, int64_t time_ns);

/* Forgets what has had no sample for ten minutes. */
void outcomes_expire(struct outcomes *outcomes, int64_t now);

/* Copies, which the caller releases. Processes come most recently sampled first. */
GArray *outcomes_processes(struct outcomes *outcomes);
GArray *outcomes_executables(struct outcomes *outcomes);
