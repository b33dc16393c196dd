/* What `inspect` prints of one mapping, through the code that the daemon itself uses. */
#pragma once

#include "aggregate/unwind/native_stack.h"

struct inspected_module {
    struct code_region region; /* with a file and a binary */
    const struct process_memory *memory;
    const GPtrArray *debug_directories;
};

/* Prints a line in which all text stays text. */
G_GNUC_PRINTF(1, 2) void inspect_print(const char *format, ...);

void inspect_summary(const struct inspected_module *module);
void inspect_address(const struct inspected_module *module, uint64_t address);

/* Returns how many it printed. */
unsigned inspect_symbols(const struct inspected_module *module, const GRegex *pattern);
