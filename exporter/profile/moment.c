#include "exporter/profile/moment.h"

#include <inttypes.h>

#include "bpf/clock.h"
#include "bpf/error.h"
#include "exporter/quantity.h"

#define MAX_UNIX_SECONDS INT64_C(9000000000) /* in 2255; its nanoseconds fit in 63 bits */

/* A double would not hold the nanoseconds. */
static bool parse_unix_seconds(const char *text, int64_t *time_ns)
{
    g_auto(GStrv) parts = g_strsplit(text, ".", 2);
    uint64_t seconds = 0;
    if (!parts[0] || !parse_integer(parts[0], 0, MAX_UNIX_SECONDS, &seconds, NULL))
        return false;
    *time_ns = (int64_t)seconds * SECOND_NS;
    const char *digit = parts[1] ? parts[1] : "";
    for (int64_t unit = SECOND_NS / 10; g_ascii_isdigit(*digit); unit /= 10)
        *time_ns += (*digit++ - '0') * unit;
    return !*digit;
}

static bool parse_rfc3339(const char *text, int64_t *time_ns)
{
    /* A plus sign that was not escaped arrives as a space. */
    g_autofree char *repaired = g_ascii_strup(text, -1);
    char *space = strrchr(repaired, ' ');
    if (space && space - repaired > (ptrdiff_t)strlen("2027-01-02"))
        *space = '+';
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(repaired, NULL);
    int64_t seconds = time ? g_date_time_to_unix(time) : -1;
    if (seconds < 0 || seconds > MAX_UNIX_SECONDS)
        return false;
    *time_ns = seconds * SECOND_NS + g_date_time_get_microsecond(time) * INT64_C(1000);
    return true;
}

bool moment_parse(const char *text, struct moment *moment, GError **error)
{
    bool is_now = g_str_equal(text, "now");
    *moment = (struct moment){is_now || *text == '-' ? MOMENT_FROM_NOW : MOMENT_UNIX, 0};
    if (*text == '-' && parse_duration(text + 1, &moment->ns, NULL)) {
        moment->ns = -moment->ns;
        return true;
    }
    return is_now || parse_unix_seconds(text, &moment->ns) || parse_rfc3339(text, &moment->ns) ||
           FAIL(error, "'%s' is not a time: give Unix seconds, 2027-01-02T14:30:00Z or -20m", text);
}

int64_t moment_time_ns(struct moment moment, int64_t now)
{
    return moment.kind == MOMENT_UNIX ? moment.ns - wall_offset_ns() : now + moment.ns;
}

char *time_as_rfc3339(int64_t time_ns)
{
    g_autoptr(GDateTime) time =
        g_date_time_new_from_unix_utc((time_ns + wall_offset_ns()) / SECOND_NS);
    return g_date_time_format_iso8601(time);
}

char *time_as_unix_seconds(int64_t time_ns)
{
    int64_t unix_ns = time_ns + wall_offset_ns();
    return g_strdup_printf("%" PRId64 ".%09" PRId64, unix_ns / SECOND_NS, unix_ns % SECOND_NS);
}
