/* Finds the sampled thread's own state, whether or not it holds the GIL.
 *
 * CPython keeps it in thread-local storage, whose layout depends on the libc and on how it was
 * linked. But each state also records pthread_self(), which glibc and musl derive from the thread
 * pointer. So the interpreter's list of states is searched for that, and the result is remembered.
 */
#pragma once

#include "bpf/python_state.bpf.h"

#define PYTHON_THREAD_HINTS 2048

/* A hint is checked before it is used, so it needs no key. */
uint64_t python_thread_hints[PYTHON_THREAD_HINTS] = {};

/* If the pointer of a sole thread is out of date, the thread is still the one that came first. */
static __always_inline bool is_own_state(const struct python_scratch *python,
                                         uint64_t thread_pointer)
{
    const struct python_layout *layout = &python->target.layout;
    uint64_t word = 0;
    if (!read_word(python->thread + layout->thread_id, &word))
        return false;
    return arch_is_own_descriptor(word, thread_pointer) ||
           (arch_thread_pointer_may_lag() &&
            read_word(python->thread + layout->thread_next, &word) && !word);
}

/* True if python->thread is this thread's and is running code. Sets `frame` and `cframe`. */
__noinline int try_thread_state(uint64_t thread_pointer)
{
    struct python_scratch *python = this_python();
    if (!python)
        return 0;
    const struct python_layout *layout = &python->target.layout;
    uint64_t word = 0;
    if (!is_own_state(python, thread_pointer) ||
        !read_word(python->thread + layout->thread_interpreter, &word) ||
        word != python->interpreter)
        return 0;
    python->has_idle_state = true;
    if (layout->thread_cframe)
        read_word(python->thread + layout->thread_cframe, &python->cframe);
    uint64_t slot = layout->thread_frame ? python->thread + layout->thread_frame
                                         : python->cframe + layout->cframe_frame;
    if (!read_word(slot, &python->frame) || !python->frame)
        return 0;
    /* From 3.15 an idle state holds one frame that runs nothing. */
    return layout->minor < 15 || !read_word(python->frame + layout->frame_previous, &word) || word;
}

static __always_inline int end_search(struct scratch *scratch, enum python_error error)
{
    scratch->sample.runtime_error = error;
    return 0;
}

/* Interpreters are listed newest first, so one that was called from another is met before it. */
__noinline int search_one_thread(void)
{
    struct scratch *scratch = this_scratch();
    struct python_scratch *python = this_python();
    if (!scratch || !python)
        return 0;
    const struct python_layout *layout = &python->target.layout;
    if (python->thread) {
        if (try_thread_state(scratch->thread_pointer))
            return 0;
        python->frame = 0;
        return read_word(python->thread + layout->thread_next, &python->thread) ||
               end_search(scratch, PYTHON_THREAD_STATE);
    }
    if (!read_word(python->interpreter + layout->interpreter_next, &python->interpreter))
        return end_search(scratch, PYTHON_THREAD_STATE);
    if (!python->interpreter)
        return end_search(scratch, python->has_idle_state ? PYTHON_OK : PYTHON_THREAD_STATE_NULL);
    return read_word(python->interpreter + layout->interpreter_threads, &python->thread) ||
           end_search(scratch, PYTHON_THREAD_STATE);
}

DEFINE_LOOP(search_threads, search_one_thread)

/* Sets python->frame, or else perhaps the sample's error. */
__noinline int find_top_frame(void)
{
    struct scratch *scratch = this_scratch();
    struct python_scratch *python = this_python();
    if (!scratch || !python)
        return 0;
    const struct python_layout *layout = &python->target.layout;
    python->frame = python->cframe = 0;
    python->has_idle_state = false;
    if (!scratch->thread_pointer && !arch_thread_pointer_may_lag())
        return end_search(scratch, PYTHON_TLSBASE);
    /* Its page is untouched until the interpreter starts. */
    if (!read_word(python->target.runtime_address + layout->runtime_interpreters,
                   &python->interpreter) ||
        !python->interpreter)
        return 0;

    uint64_t *hint =
        &python_thread_hints[hash_mix(scratch->sample.process_key, scratch->thread_pointer) %
                             PYTHON_THREAD_HINTS];
    python->thread = *hint;
    if (try_thread_state(scratch->thread_pointer))
        return 0;
    python->frame = 0;
    if (!read_word(python->interpreter + layout->interpreter_threads, &python->thread) ||
        search_threads())
        return end_search(scratch, PYTHON_THREAD_STATE);
    if (python->frame)
        *hint = python->thread;
    return 0;
}
