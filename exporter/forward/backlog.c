/* The file's first line is planned_until_ns. Each other line is a parcel in JSON, after a mark that
 * is changed in place when it is done: that needs no new block, so it works on a full disk. */
#include "exporter/forward/backlog.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "bpf/error.h"

#define FILE_NAME ".progress"
#define MARK_WAITING "-"
#define MARK_DONE "+"

static bool add_line(struct backlog *backlog, const char *line)
{
    if (!*line || *line == *MARK_DONE)
        return true;
    json_auto_t *fields = *line == *MARK_WAITING ? json_loads(line + 1, 0, NULL) : NULL;
    json_int_t from_ns = 0;
    json_int_t until_ns = 0;
    const char *query = NULL;
    json_t *labels = NULL;
    if (json_unpack(fields, "[IIso]", &from_ns, &until_ns, &query, &labels))
        return false;
    g_queue_push_tail(&backlog->parcels, parcel_new(from_ns, until_ns, query, json_incref(labels)));
    return true;
}

static bool load(struct backlog *backlog, GError **error)
{
    g_autofree char *path = g_build_filename(backlog->folder->path, FILE_NAME, NULL);
    g_autofree char *text = NULL;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    if (!g_file_get_contents(path, &text, NULL, error))
        return false;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    bool is_sound = *lines && g_ascii_string_to_signed(*lines, 10, 0, INT64_MAX / 2,
                                                       &backlog->planned_until_ns, NULL);
    for (size_t i = 1; is_sound && lines[i]; i++)
        is_sound = add_line(backlog, lines[i]);
    return is_sound ||
           FAIL(error, "%s is damaged; remove it to start again from the oldest time held", path);
}

/* The parcels learn their places only once the new file is there. */
static bool save(struct backlog *backlog, int64_t until_ns, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%" PRId64 "\n", until_ns);
    for (GList *link = backlog->parcels.head; link; link = link->next) {
        const struct parcel *parcel = link->data;
        json_auto_t *fields =
            json_pack("[IIsO]", (json_int_t)parcel->from_ns, (json_int_t)parcel->until_ns,
                      parcel->query, parcel->labels);
        g_autofree char *line = json_dumps(fields, JSON_COMPACT);
        g_string_append_printf(text, MARK_WAITING "%s\n", line);
    }
    int fd = folder_replace(backlog->folder, FILE_NAME, text->str, text->len, error);
    if (fd < 0)
        return false;
    if (backlog->fd >= 0)
        close(backlog->fd);
    backlog->fd = fd;
    backlog->planned_until_ns = until_ns;
    const char *line = text->str;
    for (GList *link = backlog->parcels.head; link; link = link->next) {
        line = strchr(line, '\n') + 1;
        ((struct parcel *)link->data)->mark_offset = line - text->str;
    }
    return true;
}

struct backlog *backlog_open(const struct folder *folder, GError **error)
{
    struct backlog *backlog = g_new(struct backlog, 1);
    *backlog = (struct backlog){.parcels = G_QUEUE_INIT, .folder = folder, .fd = -1};
    if (!load(backlog, error) || !save(backlog, backlog->planned_until_ns, error))
        g_clear_pointer(&backlog, backlog_free);
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    if (!backlog)
        return;
    if (backlog->fd >= 0)
        close(backlog->fd);
    g_queue_clear_full(&backlog->parcels, parcel_free);
    g_free(backlog);
}

bool backlog_extend(struct backlog *backlog, GQueue *parcels, int64_t until_ns, GError **error)
{
    if (!parcels->length && backlog->planned_until_ns) { /* asking again would do no harm */
        backlog->planned_until_ns = until_ns;
        return true;
    }
    for (GList *link = parcels->head; link; link = link->next)
        g_queue_push_tail(&backlog->parcels, link->data);
    if (save(backlog, until_ns, error)) {
        g_queue_clear(parcels);
        return true;
    }
    for (unsigned i = 0; i < parcels->length; i++)
        g_queue_pop_tail(&backlog->parcels);
    return false;
}

void backlog_mark(const struct backlog *backlog, const struct parcel *parcel)
{
    if (pwrite(backlog->fd, MARK_DONE, 1, parcel->mark_offset) != 1)
        g_warning("cannot write %s/" FILE_NAME ": %s", backlog->folder->path, g_strerror(errno));
}

void backlog_remove(struct backlog *backlog, GList *link)
{
    parcel_free(link->data);
    g_queue_delete_link(&backlog->parcels, link);
}
