#include "exporter/connections.h"

#include <glib.h>
#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "bpf/clock.h"

/* Its thread's stack and allocator cache, its buffer and its TLS session. */
#define CONNECTION_BYTES ((size_t)64 * 1024)
#define CLOSES_PER_TRIM 64

/* Left alone, the kernel would take megabytes for each client that does not read. */
#define KERNEL_UNSENT_BYTES (128 * 1024)

/* All have the same timeout, so the head is due first. */
struct queue {
    GQueue members;
    size_t bytes, most_bytes;
};

struct connections {
    struct connection_limits limits;
    GMutex lock;
    GCond stop;
    bool stopping;
    GThread *timekeeper;
    unsigned count; /* not yet cut */
    unsigned unfreed, most_unfreed;
    struct queue receiving, sending;
};

struct connection {
    struct connections *all;
    int fd;
    bool is_cut;
    struct queue *queue; /* NULL while it is served, and once cut */
    GList link;
    size_t bytes;
    int64_t due_ns;
};

static void leave_queue(struct connection *connection)
{
    struct queue *queue = g_steal_pointer(&connection->queue);
    if (!queue)
        return;
    g_queue_unlink(&queue->members, &connection->link);
    queue->bytes -= connection->bytes;
}

static void cut(struct connection *connection)
{
    if (connection->queue == &connection->all->sending) /* or the kernel would keep on sending */
        setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    shutdown(connection->fd, SHUT_RDWR);
    leave_queue(connection);
    connection->is_cut = true;
    connection->all->count--;
}

/* Each queue pays for its own, so idle clients do not displace replies, nor the reverse. */
static void make_room(struct connections *all, struct queue *joined)
{
    while (joined->bytes > joined->most_bytes)
        cut(g_queue_peek_head(&joined->members));
    GQueue *idle = &all->receiving.members;
    GQueue *longer = all->sending.members.length > idle->length ? &all->sending.members : idle;
    while (all->count > all->limits.count && longer->length > 1)
        cut(g_queue_peek_head(longer));
}

static void move_to(struct connection *connection, struct queue *queue, size_t bytes)
{
    struct connections *all = connection->all;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&all->lock);
    leave_queue(connection);
    if (!queue || connection->is_cut)
        return;
    connection->queue = queue;
    /* However large a reply is, it must be able to leave beside a few others. */
    connection->bytes = MIN(bytes, queue->most_bytes / 4);
    connection->due_ns = now_ns() + all->limits.timeout_ns;
    g_queue_push_tail_link(&queue->members, &connection->link);
    queue->bytes += connection->bytes;
    make_room(all, queue);
}

void connection_serving(struct connection *connection)
{
    move_to(connection, NULL, 0);
}

void connection_sending(struct connection *connection, size_t reply_bytes)
{
    move_to(connection, &connection->all->sending, reply_bytes);
}

void connection_receiving(struct connection *connection)
{
    move_to(connection, &connection->all->receiving, CONNECTION_BYTES);
}

struct connection *connection_opened(struct connections *connections, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){KERNEL_UNSENT_BYTES}, sizeof(int));
    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){.all = connections, .fd = fd, .link.data = connection};
    g_mutex_lock(&connections->lock);
    connections->count++;
    connections->unfreed++;
    connections->most_unfreed = MAX(connections->most_unfreed, connections->unfreed);
    g_mutex_unlock(&connections->lock);
    connection_receiving(connection);
    return connection;
}

void connection_closed(struct connection *connection)
{
    struct connections *all = connection->all;
    g_mutex_lock(&all->lock);
    leave_queue(connection);
    all->count -= !connection->is_cut;
    bool has_shrunk = --all->unfreed + CLOSES_PER_TRIM <= all->most_unfreed;
    if (has_shrunk)
        all->most_unfreed = all->unfreed;
    g_mutex_unlock(&all->lock);
    g_free(connection);
    if (has_shrunk) /* or one burst of clients would stay resident for good */
        malloc_trim(0);
}

/* Returns the earliest time at which another can be due. */
static int64_t cut_overdue(struct queue *queue, int64_t now, int64_t timeout_ns)
{
    for (struct connection *oldest = NULL; (oldest = g_queue_peek_head(&queue->members));) {
        if (oldest->due_ns > now)
            return oldest->due_ns;
        cut(oldest);
    }
    return now + timeout_ns;
}

static void *keep_time(void *argument)
{
    struct connections *all = argument;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&all->lock);
    while (!all->stopping) {
        int64_t now = now_ns();
        int64_t request_due_ns = cut_overdue(&all->receiving, now, all->limits.timeout_ns);
        int64_t reply_due_ns = cut_overdue(&all->sending, now, all->limits.timeout_ns);
        g_cond_wait_until(&all->stop, &all->lock, MIN(request_due_ns, reply_due_ns) / 1000 + 1);
    }
    return NULL;
}

struct connections *connections_new(struct connection_limits limits)
{
    struct connections *connections = g_new0(struct connections, 1);
    connections->limits = limits;
    connections->receiving.most_bytes = limits.idle_bytes;
    connections->sending.most_bytes = limits.reply_bytes;
    g_mutex_init(&connections->lock);
    g_cond_init(&connections->stop);
    connections->timekeeper = g_thread_new("http-deadlines", keep_time, connections);
    return connections;
}

void connections_free(struct connections *connections)
{
    if (!connections)
        return;
    g_mutex_lock(&connections->lock);
    connections->stopping = true;
    g_cond_signal(&connections->stop);
    g_mutex_unlock(&connections->lock);
    g_thread_join(connections->timekeeper);
    g_cond_clear(&connections->stop);
    g_mutex_clear(&connections->lock);
    g_free(connections);
}
