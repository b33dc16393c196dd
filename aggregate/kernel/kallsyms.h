/* The functions of the kernel and its modules, as /proc/kallsyms listed them at one moment. Empty
 * if the kernel hides their addresses. Immutable once read. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define BPF_MODULE "[bpf]"

struct kallsyms;

/* Takes the kernel tens of milliseconds. The BPF programs that it lists go to loaded_programs.h. */
struct kallsyms *kallsyms_read(void);
void kallsyms_free(struct kallsyms *symbols);

/* False if a module has been loaded or unloaded since. */
bool kallsyms_is_current(const struct kallsyms *symbols);

struct kernel_symbol {
    char *name;         /* the caller frees it; NULL if no function holds the address */
    const char *module; /* as in "[ext4]", for good; NULL for the kernel itself */
};

struct kernel_symbol kallsyms_find(const struct kallsyms *symbols, uint64_t address);

/* The addresses of the kernel's own code. */
struct kernel_text {
    uint64_t begin, end;
};

struct kernel_text kallsyms_text(const struct kallsyms *symbols);

size_t kallsyms_bytes(const struct kallsyms *symbols);
