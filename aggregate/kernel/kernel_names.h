/* Names kernel frames, and hides where the kernel is loaded. Any worker may call these. */
#pragma once

#include "aggregate/store/catalog.h"

struct kernel_names;

struct kernel_names *kernel_names_new(void);
void kernel_names_free(struct kernel_names *names);

/* Reads the symbols now, rather than when a frame first needs them. */
void kernel_names_load(struct kernel_names *names);

struct frame_key kernel_frame_key(struct kernel_names *names, uint64_t address, int64_t time_ns);
void kernel_frame_name(struct kernel_names *names, uint64_t address, struct frame_name *name);

size_t kernel_names_bytes(const struct kernel_names *names);
