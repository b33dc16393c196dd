/* SIGTERM and SIGINT are blocked, and noticed only where it is safe to stop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void stop_block_signals(void);

bool stop_is_pending(void);

/* Sleeps until that monotonic time, and returns 0; or returns a signal, pending or new. */
int stop_wait_until(int64_t time_ns);
