#include "aggregate/runtime/cpython/interleave.h"

#include "aggregate/runtime/cpython/interpreter_file.h"

static bool is_interpreters(const struct native_stack *native, size_t index)
{
    return region_interpreter(native->frames[index].region);
}

static bool holds(const struct native_stack *native, size_t index, uint64_t address)
{
    return index + 1 < native->depth && address >= native->frames[index].sp &&
           address < native->frames[index + 1].sp;
}

/* This needs no symbol for the loop, which optimisers split and tail-call builds dissolve. Frames
 * beyond the end of a broken native stack go after it. False if a whole one lacks their anchor. */
static bool place_by_anchors(struct runtime_stack *stack, const uint64_t *anchors,
                             const struct native_stack *native)
{
    size_t index = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        while (index < native->depth && !holds(native, index, anchors[i]))
            index++;
        stack->frames[i].caller = index;
    }
    return index < native->depth || native->state != WALK_COMPLETE;
}

static bool is_loop(const struct placed_frame *frame)
{
    const struct interpreter_file *file = region_interpreter(frame->region);
    for (size_t i = 0; file && i < G_N_ELEMENTS(file->loops); i++)
        if (frame_file_offset(frame) - file->loops[i].offset < file->loops[i].size)
            return true;
    return false;
}

/* Before 3.10 each Python frame has a call of the loop to itself. The innermost call may not have
 * begun its frame yet, or be done with it; a greenlet lacks the frames of the outer calls. */
static bool place_by_loops(struct runtime_stack *stack, const struct native_stack *native)
{
    size_t loops[MAX_NATIVE_DEPTH];
    size_t count = 0;
    for (size_t i = 0; i < native->depth; i++)
        if (is_loop(&native->frames[i]))
            loops[count++] = i;
    bool is_whole = native->state == WALK_COMPLETE;
    if (is_whole ? count < stack->depth : !count)
        return false;
    size_t skipped = is_whole && count == stack->depth + 1;
    for (size_t i = 0; i < stack->depth; i++)
        stack->frames[i].caller = i + skipped < count ? loops[i + skipped] : native->depth;
    return true;
}

/* The block goes after whatever is not the interpreter's, up to where that began. */
static void place_as_block(struct runtime_stack *stack, const struct native_stack *native)
{
    size_t index = 0;
    while (index < native->depth && !is_interpreters(native, index))
        index++;
    for (size_t i = index; i < native->depth; i++) {
        if (is_loop(&native->frames[i])) {
            index = i;
            break;
        }
    }
    for (size_t i = 0; i < stack->depth; i++)
        stack->frames[i].caller = index;
}

void interleave_python(struct runtime_stack *stack, const uint64_t *anchors,
                       const struct native_stack *native)
{
    if (!(anchors[0] ? place_by_anchors(stack, anchors, native) : place_by_loops(stack, native)))
        place_as_block(stack, native);
    size_t innermost = stack->frames[0].caller;
    size_t outermost = stack->frames[stack->depth - 1].caller;
    for (size_t i = 0; i < native->depth; i++)
        stack->is_interpreter[i] = i >= innermost && i <= outermost && is_interpreters(native, i);
}
