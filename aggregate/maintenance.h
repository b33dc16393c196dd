/* What a worker does every other second: it ages the caches and the history, and keeps the daemon
 * within its memory limit. */
#pragma once

#include "aggregate/pipeline.h"

#define MAINTENANCE_INTERVAL_NS (2 * SECOND_NS)

void maintenance_run(const struct pipeline *pipeline);

/* Sheds what it must so that a table of this size can be read. */
void maintenance_make_room(const struct pipeline *pipeline, size_t bytes);

/* Shares the memory out, once the kernel's part is known. False if the limit is too small. */
bool maintenance_begin(const struct pipeline *pipeline, GError **error);

/* What one more reply may take. It is measured afresh, since the history can grow by megabytes
 * between two plans. Any thread may call it. */
size_t maintenance_spare_bytes(const struct pipeline *pipeline);
