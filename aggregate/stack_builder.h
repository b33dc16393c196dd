/* Lays one sample's frames out in order, from the kernel's leaf to the root, and has each named by
 * whoever knows its kind. It borrows what it is given, and lives on one worker's stack. */
#pragma once

#include "aggregate/kernel/kernel_names.h"
#include "aggregate/runtime/runtime.h"
#include "aggregate/store/store.h"

struct name_sources {
    struct kernel_names *kernel;
    const GPtrArray *debug_directories;
};

struct stack_builder {
    struct name_sources sources;
    const struct process_memory *memory;
    const struct runtime_stack *runtime;
    enum walk_state outcome;
    enum unwind_failure failure;
    size_t depth;
    struct frame_key keys[MAX_STACK_DEPTH];
    struct frame_origin {
        enum {
            ORIGIN_MARKER,
            ORIGIN_KERNEL,
            ORIGIN_NATIVE,
            ORIGIN_INTERPRETER,
            ORIGIN_RUNTIME
        } kind;
        const void *subject;
    } origins[MAX_STACK_DEPTH];
};

void stack_builder_build(struct stack_builder *builder, struct name_sources sources,
                         const struct sample_record *sample, const struct native_stack *native,
                         const struct runtime_stack *runtime);

/* A store_namer_fn, whose context is the builder. */
void stack_builder_name(void *context, size_t index, struct frame_key *key,
                        struct frame_name *name);
