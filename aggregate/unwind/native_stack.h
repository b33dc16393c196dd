/* A sample's native frames, each tied to its mapping and file. It borrows from the process's
 * memory, and lives on one worker's stack. */
#pragma once

#include "aggregate/process/process.h"

struct code_region {
    const struct mapping *mapping;
    struct binary *binary; /* NULL if the code is anonymous, or its file cannot be read */
};

struct placed_frame {
    uint64_t pc, sp;
    const struct code_region *region;
};

struct native_stack {
    const struct process_memory *memory;
    enum walk_state state;
    enum unwind_failure failure;
    size_t depth, region_count;
    struct placed_frame frames[MAX_NATIVE_DEPTH]; /* leaf first */
    struct code_region regions[MAX_NATIVE_DEPTH];
};

void native_stack_init(struct native_stack *stack, const struct process_memory *memory);
void native_stack_clear(struct native_stack *stack);

/* Adds a caller. If there is no room, or no mapping holds `pc`, it ends the stack instead and
 * returns NULL. Reads. */
const struct placed_frame *native_stack_push(struct native_stack *stack, uint64_t pc, uint64_t sp,
                                             enum unwind_failure failure_if_unmapped);

/* Takes the frames that BPF walked, and its verdict. False if BPF saw other files in them than the
 * process had; the stack then fails at the leaf, which is all that is sure. Reads. */
bool native_stack_adopt(struct native_stack *stack, const struct sample_record *sample);

static inline void native_stack_fail(struct native_stack *stack, enum unwind_failure failure)
{
    stack->state = WALK_FAILED;
    stack->failure = failure;
}

static inline uint64_t region_file_id(const struct code_region *region)
{
    return region->binary ? region->binary->id : FILE_ID_ANONYMOUS;
}

static inline bool region_is_unreadable(const struct code_region *region)
{
    return region->mapping->file && !region->binary;
}

static inline uint64_t frame_file_offset(const struct placed_frame *frame)
{
    return frame->pc - frame->region->mapping->start + frame->region->mapping->file_offset;
}
