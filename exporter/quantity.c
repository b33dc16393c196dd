#include "exporter/quantity.h"

#include "bpf/clock.h"
#include "bpf/error.h"

#define MAX_DURATION_NS (10 * 365 * 86400e9)
#define MAX_SIZE_BYTES 0x1p50

bool parse_integer(const char *text, uint64_t least, uint64_t most, uint64_t *value, GError **error)
{
    return g_ascii_string_to_unsigned(text, 10, least, most, value, NULL) ||
           FAIL(error,
                "'%s' is not a whole number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT, text,
                least, most);
}

struct unit {
    const char *name;
    double factor;
};

/* Reads a decimal number and the unit after it, and moves `*text` past them. Negative on failure.
 */
static double read_term(const char **text, const struct unit *units, bool *has_unit)
{
    size_t digits = strspn(*text, "0123456789.");
    g_autofree char *number = g_strndup(*text, digits);
    char *end = NULL;
    double value = g_ascii_strtod(number, &end);
    if (!digits || *end)
        return -1;

    const char *name = *text + digits + strspn(*text + digits, " ");
    size_t letters = 0;
    while (g_ascii_isalpha(name[letters]))
        letters++;
    *has_unit = letters;
    *text = name + letters + strspn(name + letters, " ");
    for (; units->name; units++)
        if (strlen(units->name) == letters && !g_ascii_strncasecmp(units->name, name, letters))
            return value * units->factor;
    return -1;
}

bool parse_duration(const char *text, int64_t *duration_ns, GError **error)
{
    static const struct unit units[] = {{"", 1e9},     {"ms", 1e6},   {"s", 1e9},     {"m", 60e9},
                                        {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}, {NULL, 0}};
    double total = 0;
    for (const char *rest = text; *rest && total >= 0;) {
        bool is_first = rest == text;
        bool has_unit = false;
        double term = read_term(&rest, units, &has_unit);
        total = term >= 0 && (has_unit || (is_first && !*rest)) ? total + term : -1;
    }
    if (total < 1 || total > MAX_DURATION_NS)
        return FAIL(error, "'%s' is not a duration above zero, such as 90s, 5m or 1h30m", text);
    *duration_ns = (int64_t)(total + 0.5);
    return true;
}

bool parse_size(const char *text, size_t *bytes, GError **error)
{
#define SIZE_UNITS(letter, factor)                                                                 \
    {letter, factor}, {letter "b", factor}, {letter "i", factor},                                  \
    {                                                                                              \
        letter "ib", factor                                                                        \
    }
    static const struct unit units[] = {{"", 1},
                                        {"b", 1},
                                        SIZE_UNITS("k", 0x1p10),
                                        SIZE_UNITS("m", 0x1p20),
                                        SIZE_UNITS("g", 0x1p30),
                                        {NULL, 0}};
#undef SIZE_UNITS
    const char *rest = text;
    bool has_unit = false;
    double size = read_term(&rest, units, &has_unit);
    if (size < 1 || size > MAX_SIZE_BYTES || *rest)
        return FAIL(error, "'%s' is not a size, such as 64MiB or 1G", text);
    *bytes = (size_t)size;
    return true;
}
