/* The threads that read targets' files and memory. One does all the work, in order, until it falls
 * behind or hangs; then others join it. Any thread may call these. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_WORKERS 8

/* The first member of each kind of job. `run` also frees it. */
struct job {
    void (*run)(struct job *job);
    GList link;
    int64_t queued_ns;
};

struct workers;

struct workers *workers_new(void);

/* Runs what is queued. Returns false, and frees nothing, if a worker hangs. */
bool workers_free(struct workers *pool);

/* Waking a thread costs more than most jobs, so they wait for workers_wake(). */
void workers_add(struct workers *pool, struct job *job);
void workers_add_first(struct workers *pool, struct job *job);
void workers_wake(struct workers *pool);

/* Waits for the jobs added before `time_ns`, except those that have taken too long already. */
void workers_wait(struct workers *pool, int64_t time_ns);
