#include "aggregate/debug_info/debug_info.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "aggregate/debug_info/supervisor.h"

#define MAX_BINARIES 512
#define MAX_QUESTIONS 65536
#define MAX_READERS 16
#define MAX_STARTING 4 /* that fetch, and that do not */
#define MAX_IDLE_READER_BYTES ((size_t)128 << 20)
#define MAX_DEATHS 2 /* in a row, without an answer */
#define PATIENCE_NS SECOND_NS

/* A reader is kept for a thousand times as long as its first answer took, within these bounds: it
 * costs memory, and keeps a deleted file on disk. One that was needed twice will be again. A binary
 * that failed is tried again after the last. */
#define LEAST_IDLE_NS (4 * SECOND_NS)
#define RECURRING_IDLE_NS (20 * SECOND_NS)
#define MOST_IDLE_NS (120 * SECOND_NS)
#define RETRY_NS (600 * SECOND_NS)

struct binary_entry {
    uint64_t id;
    struct dwarf_files files;
    GArray *questions;
    enum { READER_NONE, READER_STARTING, READER_READY, READER_GIVEN_UP } state;
    int socket;
    unsigned deaths;
    bool has_answered;
    size_t heap_bytes; /* of its reader; 0 until that has answered */
    int64_t used_ns, keep_ns, deadline_ns;
};

/* Only one reader works at a time, so the memory of all is that of the idle ones plus one cap. */
struct debug_info {
    struct supervisor supervisor;
    struct store *store;
    struct counters *counters;
    int wake_fd;
    GThread *thread;

    GMutex lock;
    GCond has_progress;
    bool stopping;
    GHashTable *by_id;
    GQueue binaries;  /* those that were served longest ago first */
    GArray *to_close; /* of descriptors */
    unsigned question_count;
    struct binary_entry *working;
    unsigned asked, answered; /* of its first questions */
    int64_t asked_ns;
};

/* Closing a target's file can block, so it waits until the lock is let go. */
static void discard_files(struct debug_info *info, struct dwarf_files *files)
{
    if (files->fd >= 0)
        g_array_append_val(info->to_close, files->fd);
    if (files->shared_fd >= 0)
        g_array_append_val(info->to_close, files->shared_fd);
    files->fd = files->shared_fd = -1;
}

static void close_fd(void *fd)
{
    close(*(int *)fd);
}

static GArray *new_list_to_close(void)
{
    GArray *list = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(list, close_fd);
    return list;
}

static void end_reader(struct binary_entry *binary)
{
    if (binary->socket >= 0)
        close(binary->socket);
    binary->socket = -1;
    binary->state = READER_NONE;
    binary->heap_bytes = 0;
}

static void drop_questions(struct debug_info *info, struct binary_entry *binary, unsigned count)
{
    if (count)
        g_array_remove_range(binary->questions, 0, count);
    info->question_count -= count;
}

static void give_up(struct debug_info *info, struct binary_entry *binary)
{
    end_reader(binary);
    discard_files(info, &binary->files);
    drop_questions(info, binary, binary->questions->len);
    binary->state = READER_GIVEN_UP;
    binary->keep_ns = RETRY_NS;
}

static void forget(struct debug_info *info, struct binary_entry *binary)
{
    give_up(info, binary);
    g_queue_remove(&info->binaries, binary);
    g_hash_table_remove(info->by_id, &binary->id);
    g_array_unref(binary->questions);
    g_free(binary);
}

struct debug_info *debug_info_new(const char *urls, const char *cache, struct store *store,
                                  struct counters *counters, GError **error)
{
    struct supervisor supervisor;
    if (!supervisor_start(&supervisor, urls, cache, error))
        return NULL;
    struct debug_info *info = g_new(struct debug_info, 1);
    *info = (struct debug_info){supervisor, store, counters, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .by_id = g_hash_table_new(g_int64_hash, g_int64_equal)};
    info->to_close = new_list_to_close();
    g_mutex_init(&info->lock);
    g_cond_init(&info->has_progress);
    return info;
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    g_mutex_lock(&info->lock);
    info->stopping = true;
    g_mutex_unlock(&info->lock);
    eventfd_write(info->wake_fd, 1);
    if (info->thread)
        g_thread_join(info->thread);
    while (info->binaries.head)
        forget(info, info->binaries.head->data);
    g_array_unref(info->to_close);
    supervisor_stop(&info->supervisor);
    g_hash_table_unref(info->by_id);
    close(info->wake_fd);
    g_cond_clear(&info->has_progress);
    g_mutex_clear(&info->lock);
    g_free(info);
}

static bool is_fetching(const struct binary_entry *binary)
{
    return binary->files.fd < 0 && binary->state != READER_READY;
}

static void finish_batch(struct debug_info *info)
{
    drop_questions(info, info->working, info->answered);
    g_queue_remove(&info->binaries, info->working);
    g_queue_push_tail(&info->binaries, info->working);
    info->working = NULL;
}

/* One that has answered may simply have filled its memory, so another takes over from it. */
static void lose_reader(struct debug_info *info, struct binary_entry *binary)
{
    bool is_missing = is_fetching(binary);
    if (info->working == binary)
        finish_batch(info);
    end_reader(binary);
    if (!is_missing && ++binary->deaths < MAX_DEATHS)
        return;
    info->counters->debug_info_files[is_missing ? DEBUG_INFO_MISSING : DEBUG_INFO_FAILED]++;
    give_up(info, binary);
}

static void take_answer(struct debug_info *info, struct binary_entry *binary, const char *answer,
                        size_t size)
{
    struct answer_header header;
    memcpy(&header, answer, sizeof header);
    if (!binary->has_answered)
        info->counters->debug_info_files[DEBUG_INFO_READ]++;
    if (!info->answered) {
        int64_t least_ns = MAX(binary->keep_ns, binary->has_answered ? RECURRING_IDLE_NS : 0);
        binary->keep_ns = CLAMP(1000 * (now_ns() - info->asked_ns), least_ns, MOST_IDLE_NS);
    }
    binary->has_answered = true;
    binary->deaths = 0;
    binary->heap_bytes = MAX(binary->heap_bytes, CLAMP(header.heap_bytes, 1, READER_MEMORY_BYTES));
    struct frame_key key =
        g_array_index(binary->questions, struct line_question, info->answered).key;

    g_mutex_unlock(&info->lock);
    struct source_lines lines = {0};
    answer_parse(answer + sizeof header, size - sizeof header, &lines);
    if (lines.count)
        store_set_lines(info->store, key, &lines);
    source_lines_clear(&lines);
    g_mutex_lock(&info->lock);

    binary->deadline_ns = now_ns() + (READER_SECONDS_PER_ADDRESS + 1) * SECOND_NS;
    if (++info->answered == info->asked)
        finish_batch(info);
}

static bool is_awaited(const struct debug_info *info, const struct binary_entry *binary)
{
    return binary->state == READER_STARTING || binary == info->working;
}

static void hear(struct debug_info *info, struct binary_entry *binary)
{
    while (is_awaited(info, binary)) {
        char message[MAX_ANSWER_BYTES];
        ssize_t size = recv(binary->socket, message, sizeof message, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN && now_ns() < binary->deadline_ns)
            return;
        if (size > 0 && binary->state == READER_STARTING)
            binary->state = READER_READY;
        else if (size >= (ssize_t)sizeof(struct answer_header))
            take_answer(info, binary, message, (size_t)size);
        else
            lose_reader(info, binary);
    }
}

static void start_reader(struct debug_info *info, struct binary_entry *binary)
{
    const struct dwarf_files *files = &binary->files;
    binary->socket =
        supervisor_order(&info->supervisor, &files->order, files->fd, files->shared_fd);
    binary->state = READER_STARTING;
    binary->deadline_ns =
        now_ns() + (files->fd < 0 ? FETCH_SECONDS : READER_SECONDS_PER_ADDRESS) * SECOND_NS;
    hear(info, binary);
}

static void ask_reader(struct debug_info *info, struct binary_entry *binary)
{
    uint64_t addresses[MAX_BATCH_ADDRESSES];
    info->working = binary;
    info->asked = MIN(binary->questions->len, MAX_BATCH_ADDRESSES);
    info->answered = 0;
    info->asked_ns = now_ns();
    binary->deadline_ns = info->asked_ns + (READER_SECONDS_PER_ADDRESS + 1) * SECOND_NS;
    for (unsigned i = 0; i < info->asked; i++)
        addresses[i] = g_array_index(binary->questions, struct line_question, i).address;
    if (send(binary->socket, addresses, info->asked * sizeof *addresses,
             MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        lose_reader(info, binary);
}

/* Ends the readers that are idle or too many, those served longest ago first; but never for its
 * size the one served last. */
static void tidy(struct debug_info *info)
{
    size_t heap_bytes = 0;
    unsigned readers = 0;
    int64_t now = now_ns();
    for (GList *link = info->binaries.tail; link;) {
        struct binary_entry *binary = link->data;
        link = link->prev;
        if (is_awaited(info, binary))
            continue;
        bool is_one_too_many = readers && (readers == MAX_READERS ||
                                           heap_bytes + binary->heap_bytes > MAX_IDLE_READER_BYTES);
        if (!binary->questions->len && now - binary->used_ns > binary->keep_ns) {
            forget(info, binary);
        } else if (binary->heap_bytes && is_one_too_many) {
            end_reader(binary);
        } else if (binary->heap_bytes) {
            heap_bytes += binary->heap_bytes;
            readers++;
        }
    }
}

static bool awaits_first_question(const struct binary_entry *binary)
{
    return binary->socket >= 0 && !binary->heap_bytes;
}

static void dispatch(struct debug_info *info)
{
    unsigned starting[2] = {0}; /* by whether they are fetched */
    for (const GList *link = info->binaries.head; link; link = link->next) {
        const struct binary_entry *binary = link->data;
        starting[binary->files.fd < 0] += awaits_first_question(binary);
    }
    g_autoptr(GList) binaries = g_list_copy(info->binaries.head);
    for (const GList *link = binaries; link; link = link->next) {
        struct binary_entry *binary = link->data;
        if (binary->questions->len && binary->state == READER_NONE &&
            starting[binary->files.fd < 0]++ < MAX_STARTING)
            start_reader(info, binary);
        if (binary->questions->len && binary->state == READER_READY && !info->working)
            ask_reader(info, binary);
    }
}

static void *converse(void *argument)
{
    struct debug_info *info = argument;
    g_autoptr(GArray) watched = g_array_new(false, false, sizeof(struct pollfd));
    g_autoptr(GPtrArray) awaited = g_ptr_array_new();
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&info->lock);
    while (!info->stopping) {
        tidy(info);
        dispatch(info);
        g_cond_broadcast(&info->has_progress);

        g_array_append_vals(g_array_set_size(watched, 0),
                            &(struct pollfd){info->wake_fd, POLLIN, 0}, 1);
        g_ptr_array_set_size(awaited, 0);
        for (const GList *link = info->binaries.head; link; link = link->next) {
            struct binary_entry *binary = link->data;
            if (!is_awaited(info, binary))
                continue;
            g_array_append_vals(watched, &(struct pollfd){binary->socket, POLLIN, 0}, 1);
            g_ptr_array_add(awaited, binary);
        }
        GArray *to_close = info->to_close;
        info->to_close = new_list_to_close();
        g_mutex_unlock(&info->lock);
        g_array_unref(to_close);
        poll(&g_array_index(watched, struct pollfd, 0), watched->len, -1);
        eventfd_read(info->wake_fd, &(eventfd_t){0});
        g_mutex_lock(&info->lock);
        for (unsigned i = 0; i < awaited->len; i++)
            hear(info, awaited->pdata[i]);
    }
    return NULL;
}

bool debug_info_ask(struct debug_info *info, uint64_t binary_id, struct line_question question)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&info->lock);
    struct binary_entry *binary = g_hash_table_lookup(info->by_id, &binary_id);
    if (binary && binary->state != READER_GIVEN_UP && info->question_count < MAX_QUESTIONS) {
        g_array_append_val(binary->questions, question);
        info->question_count++;
        binary->used_ns = now_ns();
    }
    return binary;
}

static void make_room(struct debug_info *info)
{
    for (const GList *link = info->binaries.head; link; link = link->next) {
        struct binary_entry *binary = link->data;
        if (!binary->questions->len) {
            forget(info, binary);
            return;
        }
    }
}

void debug_info_add_binary(struct debug_info *info, uint64_t binary_id, struct dwarf_files files)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&info->lock);
    if (info->binaries.length == MAX_BINARIES)
        make_room(info);
    if (info->binaries.length == MAX_BINARIES || g_hash_table_contains(info->by_id, &binary_id)) {
        discard_files(info, &files);
        return;
    }
    struct binary_entry *binary = g_new(struct binary_entry, 1);
    *binary = (struct binary_entry){binary_id,
                                    files,
                                    g_array_new(false, false, sizeof(struct line_question)),
                                    .socket = -1,
                                    .used_ns = now_ns(),
                                    .keep_ns = LEAST_IDLE_NS};
    g_hash_table_insert(info->by_id, &binary->id, binary);
    g_queue_push_head(&info->binaries, binary);
}

void debug_info_wake(struct debug_info *info)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&info->lock);
    if (!info->binaries.length)
        return;
    if (!info->thread)
        info->thread = g_thread_new("debug info", converse, info);
    eventfd_write(info->wake_fd, 1);
}

static bool has_questions(const struct debug_info *info)
{
    for (const GList *link = info->binaries.head; link; link = link->next) {
        const struct binary_entry *binary = link->data;
        if (binary->questions->len && !is_fetching(binary))
            return true;
    }
    return false;
}

void debug_info_flush(struct debug_info *info)
{
    int64_t began_ns = now_ns();
    g_mutex_lock(&info->lock);
    bool must_wake = info->question_count;
    g_mutex_unlock(&info->lock);
    if (!must_wake)
        return;
    debug_info_wake(info);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&info->lock);
    /* A reader that has been slow for long already is not waited for again. */
    int64_t until_ns = MIN(began_ns, info->working ? info->asked_ns : began_ns) + PATIENCE_NS;
    while (has_questions(info) &&
           g_cond_wait_until(&info->has_progress, &info->lock, until_ns / 1000))
        continue;
}
