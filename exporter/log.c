#include "exporter/log.h"

#include <stdio.h>

#include "bpf/error.h"

char *printable_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *printable = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_iscntrl(character))
            g_string_append_printf(printable, "\\x%02x", character);
        else
            g_string_append_unichar(printable, character);
    }
    return g_string_free(printable, FALSE);
}

static const char *level_name(GLogLevelFlags level)
{
    if (level & G_LOG_LEVEL_DEBUG)
        return "debug";
    if (level & (G_LOG_LEVEL_INFO | G_LOG_LEVEL_MESSAGE))
        return "info";
    return level & G_LOG_LEVEL_WARNING ? "warning" : "error";
}

static void write_message(const char *domain, GLogLevelFlags level, const char *message,
                          void *least_severe)
{
    (void)domain;
    if ((level & G_LOG_LEVEL_MASK) > GPOINTER_TO_INT(least_severe))
        return;
    g_autofree char *text = printable_text(message);
    fprintf(stderr, "%s: %s: %s\n", g_get_prgname(), level_name(level), text);
}

void log_start(GLogLevelFlags level)
{
    g_log_set_default_handler(write_message, GINT_TO_POINTER(level));
}

bool log_level_parse(const char *text, GLogLevelFlags *level, GError **error)
{
    static const struct {
        const char *name;
        GLogLevelFlags level;
    } levels[] = {{"debug", G_LOG_LEVEL_DEBUG},
                  {"info", G_LOG_LEVEL_INFO},
                  {"warn", G_LOG_LEVEL_WARNING},
                  {"warning", G_LOG_LEVEL_WARNING},
                  {"error", G_LOG_LEVEL_CRITICAL}};
    for (size_t i = 0; i < G_N_ELEMENTS(levels); i++) {
        if (!g_ascii_strcasecmp(text, levels[i].name)) {
            *level = levels[i].level;
            return true;
        }
    }
    return FAIL(error, "'%s' is not one of debug, info, warn, error", text);
}
