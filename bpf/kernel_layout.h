/* The layout of the kernel's structures, for libbpf to relocate the programs by.
 *
 * Left to itself libbpf holds two copies of all the kernel's types, which is more than the daemon
 * ever needs afterwards, and searches them all for each structure. So it is given an excerpt. */
#pragma once

#include <bpf/btf.h>
#include <glib.h>
#include <stdbool.h>

/* Writes BTF to `fd` that has only the structures and members which `wanted` names. */
bool kernel_layout_write(int fd, const struct btf *wanted, GError **error);
