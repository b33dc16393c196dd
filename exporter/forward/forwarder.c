#include "exporter/forward/forwarder.h"

#include "bpf/clock.h"
#include "exporter/forward/backlog.h"
#include "exporter/forward/directory.h"
#include "exporter/forward/push.h"
#include "exporter/forward/source.h"
#include "exporter/stop.h"

/* Pyroscope answers when it has flushed, twice a second; one by one, 30 series would be too many.
 */
#define MAX_PUSHES_AT_ONCE 32U
#define FLUSH_NS (5 * SECOND_NS)

struct forwarder {
    const struct options *options;
    struct folder *folder;
    struct backlog *backlog;
    struct endpoint *source;
    struct endpoint *store; /* one of these two */
    struct directory *directory;

    /* Times are monotonic. */
    int64_t piece_due_ns;
    int64_t paused_until_ns;
    unsigned failures_in_a_row;
    unsigned batch_size;
    bool is_behind;
    GError *refusal; /* of the timeline's query, in which only --by can be wrong */
};

struct attempt {
    const struct forwarder *forwarder;
    GList *link; /* to the parcel */
    GBytes *profile;
    GError *error;
    GThread *thread;
};

/* Doubles from a sixteenth of the interval, with jitter, so that a fleet does not return at once.
 */
static int64_t back_off_ns(const struct forwarder *forwarder, unsigned failures, unsigned most)
{
    double intervals = (1U << MIN(failures - 1, most)) / 16.0 * g_random_double_range(0.5, 1);
    return (int64_t)((double)MIN(forwarder->options->interval_ns, 60 * SECOND_NS) * intervals);
}

static void pause_after_failure(struct forwarder *forwarder)
{
    forwarder->paused_until_ns =
        now_ns() + back_off_ns(forwarder, ++forwarder->failures_in_a_row, 5);
}

static char *describe(const struct parcel *parcel)
{
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(parcel->from_ns / SECOND_NS);
    g_autofree char *time = g_date_time_format_iso8601(start);
    return g_strdup_printf("the profile of %s at %s", *parcel->query ? parcel->query : "the host",
                           time);
}

static void drop_expired(struct backlog *backlog, int64_t oldest_ns)
{
    unsigned count = 0;
    for (GList *link = NULL;
         (link = backlog->parcels.head) && ((struct parcel *)link->data)->until_ns <= oldest_ns;
         count++)
        backlog_remove(backlog, link);
    if (count)
        g_warning("gave up on %u profiles that the exporter no longer has", count);
}

/* Only the exporter's clock says what time it is. It cuts a piece to the present, so one that comes
 * back whole means that there is more. The extra tenth keeps a timely piece from doing so. */
static bool take_piece(struct forwarder *forwarder, struct piece *piece, int64_t least_ns,
                       GError **error)
{
    struct backlog *backlog = forwarder->backlog;
    int64_t interval_ns = forwarder->options->interval_ns;
    int64_t from_ns = MAX(backlog->planned_until_ns, SECOND_NS);
    int64_t until_ns = from_ns + interval_ns + interval_ns / 10;
    int64_t started_ns = now_ns();
    if (!source_plan(forwarder->source, forwarder->options->by, from_ns, until_ns, piece, error))
        return false;
    drop_expired(backlog, piece->oldest_ns);

    int64_t length_ns = piece->until_ns - from_ns;
    if (length_ns >= 0 && length_ns < least_ns) {
        forwarder->piece_due_ns = started_ns + interval_ns - length_ns;
        return true;
    }
    if (length_ns < 0)
        g_warning("the exporter's clock went back by %.3f s", (double)-length_ns / 1e9);
    if (backlog->planned_until_ns && piece->oldest_ns > from_ns)
        g_warning("skipping %.3f s that the exporter does not have: it restarted, or they expired",
                  (double)(piece->oldest_ns - from_ns) / 1e9);
    forwarder->is_behind = piece->until_ns >= until_ns;
    forwarder->piece_due_ns = started_ns + (forwarder->is_behind ? 0 : interval_ns);
    return backlog_extend(backlog, &piece->parcels, MAX(piece->until_ns, piece->oldest_ns), error);
}

static void plan(struct forwarder *forwarder, int64_t least_ns)
{
    g_autoptr(GError) error = NULL;
    struct piece piece;
    take_piece(forwarder, &piece, least_ns, &error);
    if (endpoint_error_is_final(error)) {
        g_propagate_prefixed_error(&forwarder->refusal, g_steal_pointer(&error), "--by: ");
    } else if (error && !stop_is_pending()) {
        g_warning("%s; will try again", error->message);
        forwarder->piece_due_ns = 0;
        pause_after_failure(forwarder);
    }
    piece_clear(&piece);
}

static void *store(void *context)
{
    struct attempt *attempt = context;
    const struct forwarder *forwarder = attempt->forwarder;
    const struct parcel *parcel = attempt->link->data;
    if (forwarder->directory
            ? directory_store(forwarder->directory, parcel, attempt->profile, &attempt->error)
            : push_profile(forwarder->store, forwarder->options, parcel, attempt->profile,
                           &attempt->error))
        backlog_mark(forwarder->backlog, parcel);
    return NULL;
}

static void begin(struct attempt *attempt)
{
    const struct forwarder *forwarder = attempt->forwarder;
    attempt->profile =
        source_pull(forwarder->source, attempt->link->data, forwarder->store, &attempt->error);
    if (attempt->profile && forwarder->store)
        attempt->thread = g_thread_try_new("push", store, attempt, NULL);
    if (attempt->profile && !attempt->thread)
        store(attempt);
}

/* False if the parcel stays in the backlog. */
static bool settle(struct forwarder *forwarder, struct attempt *attempt)
{
    if (attempt->thread)
        g_thread_join(attempt->thread);
    g_bytes_unref(attempt->profile);
    g_autoptr(GError) error = attempt->error;
    struct parcel *parcel = attempt->link->data;
    g_autofree char *name = describe(parcel);
    if (!error) {
        g_log(NULL, forwarder->failures_in_a_row ? G_LOG_LEVEL_INFO : G_LOG_LEVEL_DEBUG,
              "stored %s", name);
    } else if (endpoint_error_is_final(error)) {
        g_warning("gave up on %s: %s", name, error->message);
        backlog_mark(forwarder->backlog, parcel);
    } else {
        if (!stop_is_pending())
            g_warning("could not store %s: %s; will try again", name, error->message);
        parcel->due_ns = now_ns() + back_off_ns(forwarder, ++parcel->failures, 9);
        return false;
    }
    backlog_remove(forwarder->backlog, attempt->link);
    return true;
}

/* Tries the parcel at `link`, and with it those that follow and are due. Batches grow while they
 * succeed, so a store that is down sees one profile at a time. */
static void deliver(struct forwarder *forwarder, GList *link)
{
    struct attempt attempts[MAX_PUSHES_AT_ONCE];
    unsigned count = 0;
    for (; link && count < MAX(forwarder->batch_size, 1); link = link->next) {
        if (count && ((struct parcel *)link->data)->due_ns > now_ns())
            continue;
        attempts[count] = (struct attempt){forwarder, link};
        begin(&attempts[count]);
        if (!attempts[count++].profile)
            break;
    }
    unsigned done = 0;
    for (unsigned i = 0; i < count; i++)
        done += settle(forwarder, &attempts[i]);
    unsigned kept = done == count ? forwarder->batch_size : 0;
    forwarder->batch_size = MIN(MAX(2 * done, kept), MAX_PUSHES_AT_ONCE);
    if (done)
        forwarder->failures_in_a_row = 0;
    else
        pause_after_failure(forwarder);
}

/* One that has not been tried is due at 0. NULL if there is none at all. */
static GList *soonest_parcel(const struct backlog *backlog, int64_t *due_ns)
{
    GList *soonest = NULL;
    *due_ns = INT64_MAX;
    for (GList *link = backlog->parcels.head; link && *due_ns; link = link->next) {
        const struct parcel *parcel = link->data;
        if (parcel->due_ns < *due_ns) {
            *due_ns = parcel->due_ns;
            soonest = link;
        }
    }
    return soonest;
}

/* False once it must stop. */
static bool step(struct forwarder *forwarder)
{
    int64_t due_ns = 0;
    GList *parcel = soonest_parcel(forwarder->backlog, &due_ns);
    if (stop_wait_until(MAX(forwarder->paused_until_ns, MIN(due_ns, forwarder->piece_due_ns))))
        return false;
    if (!due_ns || now_ns() < forwarder->piece_due_ns)
        deliver(forwarder, parcel);
    else
        plan(forwarder, forwarder->options->interval_ns / 2);
    return !forwarder->refusal;
}

/* An exporter that stops along with us takes its history with it. */
static void flush(struct forwarder *forwarder)
{
    int64_t deadline_ns = now_ns() + FLUSH_NS;
    forwarder->is_behind = true;
    while (!forwarder->refusal && !forwarder->failures_in_a_row && now_ns() < deadline_ns &&
           !stop_is_pending()) {
        int64_t due_ns = 0;
        GList *parcel = soonest_parcel(forwarder->backlog, &due_ns);
        if (!due_ns)
            deliver(forwarder, parcel);
        else if (forwarder->is_behind)
            plan(forwarder, 0);
        else
            return;
    }
}

static bool open_files(struct forwarder *forwarder, GError **error)
{
    const struct options *options = forwarder->options;
    forwarder->folder = folder_open(options->directory, error);
    forwarder->backlog = forwarder->folder ? backlog_open(forwarder->folder, error) : NULL;
    if (!forwarder->backlog) {
        g_prefix_error(error, forwarder->store ? "--state-dir: " : "--to-dir: ");
        return false;
    }
    if (!forwarder->store)
        forwarder->directory =
            directory_open(forwarder->folder, options->max_directory_bytes, error);
    return forwarder->store || forwarder->directory;
}

bool forwarder_run(const struct options *options, GError **error)
{
    struct forwarder forwarder = {
        .options = options,
        .source = endpoint_new(&options->from, options->timeout_ns),
        .store = options->to.url ? endpoint_new(&options->to, options->timeout_ns) : NULL,
    };
    bool started = open_files(&forwarder, error);
    if (started) {
        g_info("forwarding; progress is kept in %s", options->directory);
        while (step(&forwarder))
            ;
        flush(&forwarder);
    }
    directory_free(forwarder.directory);
    backlog_free(forwarder.backlog);
    folder_free(forwarder.folder);
    endpoint_free(forwarder.store);
    endpoint_free(forwarder.source);
    if (forwarder.refusal)
        g_propagate_error(error, forwarder.refusal);
    return started && !forwarder.refusal;
}
