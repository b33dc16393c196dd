/* A sample as the collector passes it to the workers: BPF's record, and the process as it was at
 * that moment. Reference-counted and immutable; repeats of a stack share the first one. */
#pragma once

#include "aggregate/process/process.h"
#include "aggregate/unwind/stack_copy.h"

struct sample {
    struct process_snapshot snapshot;
    struct stack_copy *stack; /* of a hand-over; NULL if the queue had no room for it */
    size_t bytes;
    struct sample_record record; /* its words follow */
};

/* Takes over `stack`. */
struct sample *sample_new(const struct sample_record *record, size_t size, struct process *process,
                          struct stack_copy *stack);
struct sample *sample_ref(struct sample *sample);
void sample_unref(struct sample *sample);
