/* The interface of a language runtime. It has three lifetimes: a file is recognised once, each
 * program that maps such a file is attached, and each sample of one gets the runtime's frames.
 * A runtime with a BPF walker finds its words in the sample; one without can work from the native
 * frames alone. Workers call all of it but take_record(), concurrently. */
#pragma once

#include "aggregate/counters.h"
#include "aggregate/store/catalog.h"
#include "aggregate/unwind/native_stack.h"
#include "bpf/sampler.h"

/* What a runtime knows of a file starts with this, and is one allocation. */
struct runtime_file {
    enum runtime_id runtime;
};

struct runtime_frame {
    struct frame_key key;
    size_t caller; /* the index of the native frame that it goes on top of, or their number */
    bool replaces_caller;
    void *subject; /* a reference to a GLib atomic box that holds no others */
};

/* A sample's frames in its language, leaf first. It lives on one worker's stack. */
struct runtime_stack {
    const struct runtime_type *type;
    size_t depth;
    bool is_truncated;
    bool is_interpreter[MAX_NATIVE_DEPTH]; /* by native frame; set only if there are frames */
    struct runtime_frame frames[MAX_STACK_DEPTH];
};

struct runtime_sample {
    const struct sample_record *record;
    uint32_t count;
    int64_t time_ns; /* later than the record's, for its repeats */
    const struct native_stack *native;
    const struct code_region *region; /* of the stack, in a file of this runtime; may be NULL */
};

struct runtime_type {
    void *(*create)(struct sampler *sampler, struct counters *counters);
    void (*destroy)(void *state);

    /* NULL if the file is not this runtime's. The runtime that has no such function gets the code
     * that is in no file. Of several on one stack, the first in RUNTIMES reads it. */
    struct runtime_file *(*recognise)(const struct elf_file *file);

    /* Tells BPF of a live process. Returns a new attachment, or NULL if there is nothing to keep.
     */
    struct runtime_attachment *(*attach)(void *state, const struct process_memory *memory,
                                         const struct code_region *region);

    /* On the collector, so that it precedes the samples that refer to it. It must not block.
     * Only a runtime with a BPF walker has it. */
    void (*take_record)(void *state, const struct record_header *record, size_t size);

    void (*read_stack)(void *state, const struct runtime_sample *sample,
                       struct runtime_stack *stack);
    void (*name_frame)(const struct runtime_frame *frame, struct frame_name *name);

    /* Every two seconds. Returns the memory in use. */
    size_t (*sweep)(void *state);
};

static inline void runtime_stack_clear(struct runtime_stack *stack)
{
    while (stack->depth)
        g_atomic_rc_box_release(stack->frames[--stack->depth].subject);
}

static inline const struct runtime_file *region_runtime_file(const struct code_region *region)
{
    return region->binary ? region->binary->runtime_file : NULL;
}
