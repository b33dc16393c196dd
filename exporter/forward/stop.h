/* SIGTERM and SIGINT are blocked, and noticed only where stopping doubles nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void stop_block_signals(void);

bool stop_is_pending(void);

/* Sleeps until that monotonic time. True if it took a signal, pending or new, instead. */
bool stop_wait_until(int64_t time_ns);
