/* The CPython walk. Frames live on the heap, which a hand-over does not copy, so BPF always walks
 * them itself. A walk that fails leaves no frames at all, and the native stack stands alone. */
#pragma once

#include "bpf/python_code.bpf.h"
#include "bpf/python_thread.bpf.h"

#define PYTHON_POINTER_TAGS 3ULL

static __always_inline int fail_python_walk(struct scratch *scratch, enum python_error error)
{
    scratch->sample.runtime_error = error;
    scratch->word_count -= scratch->sample.runtime_words;
    scratch->sample.runtime_words = 0;
    return 0;
}

static __always_inline bool push_python_frame(struct scratch *scratch, uint64_t code_id,
                                              uint64_t position)
{
    if (scratch->sample.runtime_words >= MAX_RUNTIME_WORDS ||
        !push_words(scratch, code_id, position)) {
        scratch->sample.runtime_truncated = true;
        return false;
    }
    scratch->sample.runtime_words += 2;
    scratch->stack_hash = hash_mix(hash_mix(scratch->stack_hash, code_id), position);
    return true;
}

static __always_inline bool find_position(const struct python_scratch *python, uint64_t code,
                                          uint64_t *position)
{
    const struct python_layout *layout = &python->target.layout;
    uint64_t instruction = frame_field(python, layout->frame_instruction);
    if (!layout->code_bytecode) {
        *position = (int64_t)(int32_t)instruction * (layout->minor == 10 ? 2 : 1);
        return true;
    }
    uint64_t bytecode = code + layout->code_bytecode;
    uint32_t copy = layout->frame_copy ? frame_field(python, layout->frame_copy) : 0;
    if (copy &&
        !read_word(code_field(python, layout->code_copies) + PYTHON_COPIES_ENTRIES + 8ULL * copy,
                   &bytecode))
        return false;
    *position = instruction - bytecode;
    return true;
}

/* Returns 0 to end the walk. */
static __always_inline int add_python_frame(struct scratch *scratch, struct python_scratch *python)
{
    const struct python_layout *layout = &python->target.layout;
    uint64_t code = frame_field(python, layout->frame_code) & ~PYTHON_POINTER_TAGS;
    uint64_t position = 0;
    if (!read_at_most(python->code_bytes, python->target.code_bytes, PYTHON_OBJECT_BYTES, code) ||
        code_field(python, layout->object_type) != python->target.code_type_address)
        return fail_python_walk(scratch, PYTHON_FRAME_CODE);
    if (!find_position(python, code, &position))
        return fail_python_walk(scratch, PYTHON_GENERIC);
    /* The shim under an inlined __init__, which tracebacks leave out too. */
    if (code_field(python, layout->code_name) == code_field(python, layout->code_file) &&
        !(uint32_t)code_field(python, layout->code_first_line))
        return 1;

    python->hash = hash_mix(scratch->sample.process_key, code);
    python->class_name = 0;
    int error = hash_code(python);
    if (error)
        return fail_python_walk(scratch, error);
    error = layout->frame_locals ? find_class() : PYTHON_OK;
    if (error) /* the frame is still right without its class */
        scratch->sample.runtime_error = error;

    uint64_t id = python->hash;
    error = python_shared.sent[id % PYTHON_SENT_SLOTS] == id ? 0 : send_code(scratch->sample.pid);
    if (error)
        return fail_python_walk(scratch, error);
    return push_python_frame(scratch, id, position);
}

/* Each run of the interpreter's loop leaves something on the C stack: from 3.12 a frame that runs
 * nothing, before that a cframe. Its address says where in the native stack the run belongs. */
__noinline int walk_python_frame(void)
{
    struct scratch *scratch = this_scratch();
    struct python_scratch *python = this_python();
    if (!scratch || !python || !python->frame)
        return 0;
    const struct python_layout *layout = &python->target.layout;
    /* From 3.11 a thread's frames lie one after the other, callers first. */
    uint64_t callers_bytes = layout->minor >= 11 ? READ_AHEAD_BYTES - PYTHON_OBJECT_BYTES : 0;
    if (!read_ahead_fetch(&python->frames, python->frame, python->target.frame_bytes, callers_bytes,
                          0))
        return fail_python_walk(scratch, scratch->sample.runtime_words ? PYTHON_FRAME_PREV
                                                                       : PYTHON_TOP_FRAME);
    uint8_t entry = frame_field(python, layout->frame_entry);
    if (layout->minor >= 12 && entry >= PYTHON_OWNER_C_STACK) {
        if (!push_python_frame(scratch, 0, python->frame))
            return 0;
    } else if (!add_python_frame(scratch, python)) {
        return 0;
    } else if (layout->minor == 10 || (layout->minor == 11 && entry)) {
        if (!push_python_frame(scratch, 0, python->cframe))
            return 0;
        read_word(python->cframe + layout->cframe_previous, &python->cframe);
    }
    python->frame = frame_field(python, layout->frame_previous);
    return 1;
}

DEFINE_LOOP(walk_python_frames, walk_python_frame)

__noinline int walk_python_stack(uint64_t program)
{
    struct scratch *scratch = this_scratch();
    const struct python_interpreter *interpreter = bpf_map_lookup_elem(&interpreters, &program);
    if (!scratch || !interpreter)
        return 0;
    struct python_scratch *python = this_python();
    if (!python)
        return 0;
    python->target = *interpreter;
    python->frames.size = python->objects.size = 0;
    python->walk_salt = hash_mix(python->walk_salt, 1);
    scratch->sample.runtime = RUNTIME_CPYTHON;
    find_top_frame();
    if (walk_python_frames())
        scratch->sample.runtime_truncated = true;
    scratch->stack_hash = hash_mix(scratch->stack_hash, 1 + scratch->sample.runtime_error);
    return 0;
}
