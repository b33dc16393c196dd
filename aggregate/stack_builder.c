#include "aggregate/stack_builder.h"

#include "aggregate/native_names.h"

static const char *const failure_markers[FAILURE_COUNT] = {
#define X(constant, name) [FAILURE_##constant] = "[unwind failed: " #name "]",
    UNWIND_FAILURES(X)
#undef X
};

static void add(struct stack_builder *builder, struct frame_key key, struct frame_origin origin)
{
    if (builder->depth == MAX_STACK_DEPTH) {
        builder->outcome = WALK_TRUNCATED;
        return;
    }
    builder->keys[builder->depth] = key;
    builder->origins[builder->depth++] = origin;
}

/* `text` is a literal, so its address identifies it. */
static void add_marker(struct stack_builder *builder, const char *text)
{
    add(builder, (struct frame_key){SOURCE_MARKER, (uintptr_t)text},
        (struct frame_origin){ORIGIN_MARKER, text});
}

static void add_kernel_frames(struct stack_builder *builder, const struct sample_record *sample)
{
    for (size_t i = 0; i < sample->kernel_depth; i++) {
        uint64_t address = sample->words[i] - (i > 0); /* all but the first are return addresses */
        add(builder, kernel_frame_key(builder->sources.kernel, address, (int64_t)sample->time_ns),
            (struct frame_origin){ORIGIN_KERNEL, NULL});
    }
}

static void add_native_frame(struct stack_builder *builder, const struct placed_frame *frame)
{
    if (frame->region->mapping->file)
        add(builder, native_frame_key(frame), (struct frame_origin){ORIGIN_NATIVE, frame});
    else
        add_marker(builder, "[jit]");
}

/* An interpreter's own frames are kept for those who ask, but are the first to go if the stack is
 * too deep. */
static void add_user_frames(struct stack_builder *builder, const struct native_stack *native,
                            const struct runtime_stack *runtime)
{
    bool has_room = builder->depth + native->depth + runtime->depth < MAX_STACK_DEPTH;
    const struct runtime_frame *next = runtime->frames;
    for (size_t i = 0; i <= native->depth; i++) {
        bool is_replaced = false;
        for (; next < runtime->frames + runtime->depth && next->caller <= i; next++) {
            add(builder, next->key, (struct frame_origin){ORIGIN_RUNTIME, next});
            is_replaced = next->replaces_caller;
        }
        if (i == native->depth || is_replaced)
            continue;
        const struct placed_frame *frame = &native->frames[i];
        if (!runtime->depth || !runtime->is_interpreter[i]) {
            add_native_frame(builder, frame);
        } else if (has_room) {
            struct frame_key key = native_frame_key(frame);
            key.space = hash_mix(key.space, ORIGIN_INTERPRETER);
            add(builder, key, (struct frame_origin){ORIGIN_INTERPRETER, frame});
        }
    }
    if (runtime->is_truncated)
        builder->outcome = WALK_TRUNCATED;
}

static void add_root(struct stack_builder *builder, const struct sample_record *sample)
{
    if (builder->outcome == WALK_COMPLETE) {
        if (!builder->depth) /* --sample.stacks left out the only half that there was */
            add_marker(builder, sample->in_kernel ? "[kernel]" : "[user]");
        return;
    }
    builder->depth = MIN(builder->depth, MAX_STACK_DEPTH - 1);
    add_marker(builder, builder->outcome == WALK_TRUNCATED ? "[truncated]"
                                                           : failure_markers[builder->failure]);
}

void stack_builder_build(struct stack_builder *builder, struct name_sources sources,
                         const struct sample_record *sample, const struct native_stack *native,
                         const struct runtime_stack *runtime)
{
    builder->sources = sources;
    builder->runtime = runtime;
    builder->memory = native->memory;
    builder->outcome = native->state;
    builder->failure = native->failure;
    builder->depth = 0;
    add_kernel_frames(builder, sample);
    add_user_frames(builder, native, runtime);
    add_root(builder, sample);
}

void stack_builder_name(void *context, size_t index, struct frame_key *key, struct frame_name *name)
{
    const struct stack_builder *builder = context;
    const struct frame_origin *origin = &builder->origins[index];
    switch (origin->kind) {
    case ORIGIN_MARKER:
        name->source = SOURCE_MARKER;
        name->module.path = MARKER_MODULE;
        source_lines_add(&name->lines, (struct source_line){.name = g_strdup(origin->subject)});
        break;
    case ORIGIN_KERNEL:
        kernel_frame_name(builder->sources.kernel, key->position, name);
        break;
    case ORIGIN_RUNTIME:
        builder->runtime->type->name_frame(origin->subject, name);
        break;
    case ORIGIN_NATIVE:
    case ORIGIN_INTERPRETER:
        name->is_interpreter = origin->kind == ORIGIN_INTERPRETER;
        if (!native_frame_name(origin->subject, builder->memory, builder->sources.debug_directories,
                               name))
            key->space = ~key->space;
        break;
    }
}
