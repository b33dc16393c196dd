/* The one test of a kernel's version, for a fault that cannot be tried out: it hangs the host. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Fails on a kernel that can deadlock when BPF reads user memory in an interrupt. */
bool kernel_check_usercopy_fix(GError **error);
