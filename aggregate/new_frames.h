/* The native frames that one sample brings into the store. Room is made for their symbols first,
 * and their lines are asked for once they are there. It borrows what it is given, and lives on one
 * worker's stack. */
#pragma once

#include "aggregate/pipeline.h"
#include "aggregate/stack_builder.h"

struct new_frames {
    const struct pipeline *pipeline;
    struct stack_builder *builder;
    size_t count;
    struct new_frame {
        const struct placed_frame *frame;
        struct frame_key key;
    } frames[MAX_STACK_DEPTH];
};

/* A store_namer_fn that passes on to the builder. Its context is a struct new_frames. */
void new_frames_name(void *context, size_t index, struct frame_key *key, struct frame_name *name);

/* Reads. */
void new_frames_ask_for_lines(const struct new_frames *frames);
