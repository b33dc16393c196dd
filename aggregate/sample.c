#include "aggregate/sample.h"

struct sample *sample_new(const struct sample_record *record, size_t size, struct process *process,
                          struct stack_copy *stack)
{
    size_t bytes = offsetof(struct sample, record) + size;
    struct sample *sample = g_atomic_rc_box_alloc(bytes);
    sample->snapshot = process_snapshot_take(process);
    sample->stack = stack;
    sample->bytes = bytes;
    memcpy((char *)sample + offsetof(struct sample, record), record, size);
    if (stack) {
        sample->bytes += stack->size;
        stack->end = MIN(stack->end, record->copied_until);
    }
    return sample;
}

struct sample *sample_ref(struct sample *sample)
{
    return g_atomic_rc_box_acquire(sample);
}

static void clear(void *data)
{
    struct sample *sample = data;
    process_snapshot_clear(&sample->snapshot);
    stack_copy_free(sample->stack);
}

void sample_unref(struct sample *sample)
{
    if (sample)
        g_atomic_rc_box_release_full(sample, clear);
}
