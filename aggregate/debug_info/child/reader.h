/* The life of a process that reads one file's DWARF, as protocol.h describes it. */
#pragma once

#include "aggregate/debug_info/protocol.h"

/* `fds` is indexed by enum order_fd, with -1 for those that were not sent. */
void reader_run(const struct order *order, int *fds);
