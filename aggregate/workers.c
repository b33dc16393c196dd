#include "aggregate/workers.h"

#include "aggregate/io_lock.h"

#define BACKLOG_NS (250 * MILLISECOND_NS)

struct worker {
    struct workers *pool;
    GThread *thread;
    int64_t job_queued_ns; /* 0 when idle */
};

struct workers {
    GMutex lock;
    GCond has_work, has_progress;
    GQueue queue;
    int64_t awaited_ns; /* the earliest time that someone waits for */
    bool stopping;
    unsigned count;
    struct worker workers[MAX_WORKERS];
};

static int64_t next_queued_ns(const struct workers *pool)
{
    return pool->queue.head ? ((struct job *)pool->queue.head->data)->queued_ns : INT64_MAX;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct workers *pool = worker->pool;
    g_mutex_lock(&pool->lock);
    while (pool->queue.head || !pool->stopping) {
        if (!pool->queue.head) {
            g_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        struct job *job = g_queue_pop_head_link(&pool->queue)->data;
        worker->job_queued_ns = job->queued_ns;
        g_mutex_unlock(&pool->lock);
        job->run(job);
        g_mutex_lock(&pool->lock);
        worker->job_queued_ns = 0;
        if (next_queued_ns(pool) > pool->awaited_ns) {
            pool->awaited_ns = INT64_MAX;
            g_cond_broadcast(&pool->has_progress);
        }
    }
    g_mutex_unlock(&pool->lock);
    return NULL;
}

static void wake_locked(struct workers *pool)
{
    if (!pool->queue.head)
        return;
    unsigned busy = 0;
    for (unsigned i = 0; i < pool->count; i++)
        busy += pool->workers[i].job_queued_ns != 0;
    if (busy && now_ns() - next_queued_ns(pool) < BACKLOG_NS)
        return;
    if (busy < pool->count) {
        g_cond_signal(&pool->has_work);
    } else if (pool->count < MAX_WORKERS) {
        struct worker *worker = &pool->workers[pool->count++];
        worker->pool = pool;
        worker->thread = g_thread_new("worker", work, worker);
    }
}

struct workers *workers_new(void)
{
    struct workers *pool = g_new0(struct workers, 1);
    g_mutex_init(&pool->lock);
    g_cond_init(&pool->has_work);
    g_cond_init(&pool->has_progress);
    pool->awaited_ns = INT64_MAX;
    return pool;
}

/* When the latest of the unfinished jobs from before `time_ns` was queued, or 0. */
static int64_t unfinished_since(const struct workers *pool, int64_t time_ns)
{
    int64_t latest = next_queued_ns(pool) <= time_ns ? time_ns : 0;
    for (unsigned i = 0; i < pool->count; i++)
        if (pool->workers[i].job_queued_ns <= time_ns)
            latest = MAX(latest, pool->workers[i].job_queued_ns);
    return latest;
}

bool workers_free(struct workers *pool)
{
    if (!pool)
        return true;
    int64_t now = now_ns();
    workers_wait(pool, now);
    g_mutex_lock(&pool->lock);
    bool hangs = unfinished_since(pool, now);
    pool->stopping = true;
    g_cond_broadcast(&pool->has_work);
    g_mutex_unlock(&pool->lock);
    if (hangs)
        return false;
    for (unsigned i = 0; i < pool->count; i++)
        g_thread_join(pool->workers[i].thread);
    g_cond_clear(&pool->has_work);
    g_cond_clear(&pool->has_progress);
    g_mutex_clear(&pool->lock);
    g_free(pool);
    return true;
}

void workers_add(struct workers *pool, struct job *job)
{
    job->link = (GList){.data = job};
    g_mutex_lock(&pool->lock);
    job->queued_ns = now_ns();
    g_queue_push_tail_link(&pool->queue, &job->link);
    g_mutex_unlock(&pool->lock);
}

void workers_add_first(struct workers *pool, struct job *job)
{
    job->link = (GList){.data = job};
    g_mutex_lock(&pool->lock);
    job->queued_ns = MIN(now_ns(), next_queued_ns(pool));
    g_queue_push_head_link(&pool->queue, &job->link);
    g_mutex_unlock(&pool->lock);
}

void workers_wake(struct workers *pool)
{
    g_mutex_lock(&pool->lock);
    wake_locked(pool);
    g_mutex_unlock(&pool->lock);
}

void workers_wait(struct workers *pool, int64_t time_ns)
{
    g_mutex_lock(&pool->lock);
    for (int64_t now = now_ns(); unfinished_since(pool, time_ns) > MAX(now - IO_PATIENCE_NS, 0);
         now = now_ns()) {
        wake_locked(pool);
        pool->awaited_ns = MIN(pool->awaited_ns, time_ns);
        g_cond_wait_until(&pool->has_progress, &pool->lock, (now + BACKLOG_NS) / 1000);
    }
    g_mutex_unlock(&pool->lock);
}
