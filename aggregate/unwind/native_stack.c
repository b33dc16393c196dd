#include "aggregate/unwind/native_stack.h"

void native_stack_init(struct native_stack *stack, const struct process_memory *memory)
{
    memset(stack, 0, offsetof(struct native_stack, frames));
    stack->memory = memory;
}

void native_stack_clear(struct native_stack *stack)
{
    for (size_t i = 0; i < stack->region_count; i++)
        binary_unref(stack->regions[i].binary);
    stack->depth = stack->region_count = 0;
}

static const struct code_region *region_of(struct native_stack *stack, uint64_t pc)
{
    const struct mapping *mapping = process_memory_find(stack->memory, pc);
    if (!mapping)
        return NULL;
    for (size_t i = stack->region_count; i-- > 0;)
        if (stack->regions[i].mapping == mapping)
            return &stack->regions[i];
    struct code_region *region = &stack->regions[stack->region_count++];
    *region =
        (struct code_region){mapping, mapping_binary(mapping, &stack->memory->process->lineage)};
    return region;
}

const struct placed_frame *native_stack_push(struct native_stack *stack, uint64_t pc, uint64_t sp,
                                             enum unwind_failure failure_if_unmapped)
{
    if (stack->depth == MAX_NATIVE_DEPTH) {
        stack->state = WALK_TRUNCATED;
        return NULL;
    }
    const struct code_region *region = region_of(stack, pc);
    if (!region) {
        native_stack_fail(stack,
                          stack->memory->is_whole ? failure_if_unmapped : FAILURE_NO_UNWIND_INFO);
        return NULL;
    }
    stack->frames[stack->depth] = (struct placed_frame){pc, sp, region};
    return &stack->frames[stack->depth++];
}

bool native_stack_adopt(struct native_stack *stack, const struct sample_record *sample)
{
    const struct native_frame *walked =
        (const void *)(sample->words + sample->kernel_depth + sample->runtime_words);
    stack->state = sample->state;
    stack->failure = sample->failure;
    uint64_t digest = 0;
    enum unwind_failure mismatch = FAILURE_MAPPING_CHANGED;
    for (size_t i = 0; i < sample->native_depth; i++) {
        const struct placed_frame *frame =
            native_stack_push(stack, walked[i].pc, walked[i].sp, FAILURE_MAPPING_CHANGED);
        if (!frame) {
            mismatch = stack->failure;
            break;
        }
        digest = hash_mix(digest, region_file_id(frame->region));
        if (region_is_unreadable(frame->region))
            mismatch = FAILURE_FILE_UNREADABLE;
    }
    if (stack->depth == sample->native_depth && digest == sample->files_digest)
        return true;
    stack->depth = MIN(stack->depth, 1);
    native_stack_fail(stack, mismatch);
    return false;
}
