/* A worker's look at a process: it reads what will be gone once that exits, and attaches the
 * language runtime that it finds. The collector queues it. */
#pragma once

#include "aggregate/pipeline.h"

/* All the files of a newcomer are opened, for the samples to come. */
void inspection_add(struct pipeline *pipeline, struct process *process, bool is_newcomer);
