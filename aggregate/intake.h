/* Turns what the kernel reports into work for the pipeline: it keeps the process table in step with
 * the samples, and puts hand-overs together. It reads nothing of a target's. The collector's alone.
 */
#pragma once

#include "aggregate/pipeline.h"
#include "aggregate/process/process_table.h"

struct intake;

struct intake *intake_new(struct pipeline *pipeline, int64_t start_ns);
void intake_free(struct intake *intake);

struct sideband *intake_sideband(const struct intake *intake);

/* A sampler_record_fn. */
void intake_record(struct intake *intake, const struct record_header *record, size_t size);

/* Takes in all that the kernel holds, as part of the open window. */
void intake_drain(struct intake *intake);

/* Drains, and starts a new window. Returns the time of the edge. */
int64_t intake_close_window(struct intake *intake);

/* When to drain next for the sake of a program that has just started; INT64_MAX if never. */
int64_t intake_next_look_ns(const struct intake *intake);

/* Reads every process from /proc, since no side-band record tells of their past. */
void intake_rescan(struct intake *intake);

/* Forgets processes that have ended, and finds them all again after lost records. To be called once
 * a second, after a drain. */
void intake_reap(struct intake *intake);
