/* The native frames that one sample brought into the store. Their lines can be asked for only once
 * they are there. It borrows what it is given, and lives on one worker's stack. */
#pragma once

#include "aggregate/debug_info/debug_info.h"
#include "aggregate/stack_builder.h"

struct new_frames {
    struct stack_builder *builder;
    size_t count;
    struct new_frame {
        const struct placed_frame *frame;
        struct frame_key key;
    } frames[MAX_STACK_DEPTH];
};

/* A store_namer_fn that passes on to the builder. Its context is a struct new_frames. */
void new_frames_name(void *context, size_t index, struct frame_key *key, struct frame_name *name);

/* `may_fetch` if there is a debuginfod server. Reads. */
void new_frames_ask(const struct new_frames *frames, struct debug_info *info, bool may_fetch);
