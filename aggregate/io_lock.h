/* A mutex that workers hold while they read a target's files or memory. Such a read can hang for
 * good, so others give up on a lock that has been held too long: one hung file costs one worker. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "bpf/clock.h"

#define IO_PATIENCE_NS (2 * SECOND_NS)

/* All zeroes is an unlocked lock. */
struct io_lock {
    pthread_mutex_t mutex;
    _Atomic int64_t awaited_since_ns; /* when someone first waited for this holder; 0: nobody has */
};

static inline bool io_lock_try(struct io_lock *lock)
{
    return !pthread_mutex_trylock(&lock->mutex);
}

static inline bool io_lock_acquire(struct io_lock *lock)
{
    if (io_lock_try(lock))
        return true;
    int64_t since = 0;
    int64_t now = now_ns();
    if (atomic_compare_exchange_strong(&lock->awaited_since_ns, &since, now))
        since = now;
    struct timespec deadline = timespec_from_ns(since + IO_PATIENCE_NS + wall_offset_ns());
    return !pthread_mutex_timedlock(&lock->mutex, &deadline);
}

static inline void io_lock_release(struct io_lock *lock)
{
    atomic_store_explicit(&lock->awaited_since_ns, 0, memory_order_relaxed);
    pthread_mutex_unlock(&lock->mutex);
}
