/* Names native frames from their files. Workers only. */
#pragma once

#include "aggregate/store/catalog.h"
#include "aggregate/unwind/native_stack.h"

struct frame_key native_frame_key(const struct placed_frame *frame);

/* With the binary's lock: looks for its debug file, the first time. Reads. */
void native_names_prepare(const struct code_region *region, const struct process_memory *memory,
                          const GPtrArray *debug_directories);

/* About the memory that naming the frame will add, since its file's symbols are not indexed yet.
 * Reads. */
size_t native_names_unread_bytes(const struct placed_frame *frame,
                                 const struct process_memory *memory,
                                 const GPtrArray *debug_directories);

/* False if the file could not be read just now, so that the name is a makeshift. Reads. */
bool native_frame_name(const struct placed_frame *frame, const struct process_memory *memory,
                       const GPtrArray *debug_directories, struct frame_name *name);
