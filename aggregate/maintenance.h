/* What a worker does every other second: it ages the caches and the history, and keeps the daemon
 * within its memory limit. */
#pragma once

#include "aggregate/pipeline.h"

#define MAINTENANCE_INTERVAL_NS (2 * SECOND_NS)

void maintenance_run(const struct pipeline *pipeline);

/* Shares the memory out, once the kernel's part is known. False if the limit is too small. */
bool maintenance_begin(const struct pipeline *pipeline, GError **error);
