#include "exporter/forward/forwarder.h"

#include "bpf/clock.h"
#include "exporter/forward/backlog.h"
#include "exporter/forward/directory.h"
#include "exporter/forward/push.h"
#include "exporter/forward/source.h"
#include "exporter/forward/stop.h"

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
    forwarder->piece_due_ns = started_ns + (piece->until_ns < until_ns ? interval_ns : 0);
    return backlog_extend(backlog, &piece->parcels, MAX(piece->until_ns, piece->oldest_ns), error);
}

static void plan(struct forwarder *forwarder, int64_t least_ns)
{
    g_autoptr(GError) error = NULL;
    struct piece piece;
    if (!take_piece(forwarder, &piece, least_ns, &error) && !stop_is_pending()) {
        g_warning("%s; will try again", error->message);
        forwarder->piece_due_ns = 0;
        pause_after_failure(forwarder);
    }
    piece_clear(&piece);
}

static bool store(struct forwarder *forwarder, const struct parcel *parcel, GBytes *profile,
                  GError **error)
{
    return forwarder->directory
               ? directory_store(forwarder->directory, parcel, profile, error)
               : push_profile(forwarder->store, forwarder->options, parcel, profile, error);
}

/* False if it stays in the backlog. */
static bool deliver(struct forwarder *forwarder, GList *link)
{
    struct parcel *parcel = link->data;
    g_autofree char *name = describe(parcel);
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) profile = source_pull(forwarder->source, parcel, forwarder->store, &error);
    if (source_has_lost(error)) {
        g_warning("gave up on %s: %s", name, error->message);
    } else if (profile && store(forwarder, parcel, profile, &error)) {
        g_log(NULL, forwarder->failures_in_a_row ? G_LOG_LEVEL_INFO : G_LOG_LEVEL_DEBUG,
              "stored %s", name);
        forwarder->failures_in_a_row = 0;
    } else {
        if (!stop_is_pending())
            g_warning("could not store %s: %s; will try again", name, error->message);
        parcel->due_ns = now_ns() + back_off_ns(forwarder, ++parcel->failures, 9);
        pause_after_failure(forwarder);
        return false;
    }
    backlog_remove(forwarder->backlog, link);
    return true;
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

/* False once it is told to stop. */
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
    return true;
}

/* An exporter that stops along with us takes its history with it. */
static void flush(struct forwarder *forwarder)
{
    plan(forwarder, 1);
    int64_t deadline_ns = now_ns() + 5 * SECOND_NS;
    while (now_ns() < deadline_ns && !stop_is_pending()) {
        GList *parcel = soonest_parcel(forwarder->backlog, &(int64_t){0});
        if (!parcel || !deliver(forwarder, parcel))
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
        if (!forwarder.failures_in_a_row)
            flush(&forwarder);
    }
    directory_free(forwarder.directory);
    backlog_free(forwarder.backlog);
    folder_free(forwarder.folder);
    endpoint_free(forwarder.store);
    endpoint_free(forwarder.source);
    return started;
}
