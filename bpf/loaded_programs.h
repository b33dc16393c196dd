/* The BPF programs in the kernel, by address. Asking the kernel for them would take CAP_SYS_ADMIN,
 * so the side band reports those that come and go, and /proc/kallsyms the earlier ones. There is
 * one table, as there is one kernel; any thread may call these. */
#pragma once

#include <stdint.h>

/* `size` is 0 if it is not known; such a report replaces no other. */
void loaded_programs_add(uint64_t address, uint32_t size, const char *symbol);
void loaded_programs_remove(uint64_t address);

/* The name of the program that holds `address`, or NULL. The caller frees it. */
char *loaded_programs_find(uint64_t address);
