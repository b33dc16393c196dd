#include "exporter/flags.h"

#include <stdio.h>

#include "bpf/error.h"
#include "exporter/log.h"

static bool set_log_level(struct options *options G_GNUC_UNUSED, const char *value, GError **error)
{
    GLogLevelFlags level = 0;
    if (!log_level_parse(value, &level, error))
        return false;
    log_start(level);
    return true;
}

static bool show_version(struct options *options G_GNUC_UNUSED, const char *value G_GNUC_UNUSED,
                         GError **error G_GNUC_UNUSED)
{
    printf("%s %s\n", g_get_prgname(), PPROF_EXPORTER_VERSION);
    exit(EXIT_SUCCESS);
}

static const struct flag common_flags[] = {
    {"log.level", "LEVEL", "info", set_log_level, "debug, info, warn or error"},
    {"version", NULL, NULL, show_version, "Show the version"},
};

struct parser {
    const struct flag_table *table;
    struct options *options;
    bool *given;
};

static bool set_flag(const struct flag *flag, struct options *options, const char *value,
                     GError **error)
{
    if (flag->set(options, value, error))
        return true;
    g_prefix_error(error, "--%s: ", flag->name);
    return false;
}

static gboolean take_flag(const char *name, const char *value, void *context, GError **error)
{
    struct parser *parser = context;
    for (size_t i = 0; i < parser->table->count; i++) {
        const struct flag *flag = &parser->table->flags[i];
        if (g_str_equal(name + strlen("--"), flag->name)) {
            parser->given[i] = true;
            return set_flag(flag, parser->options, value, error);
        }
    }
    return FAIL(error, "unknown flag %s", name);
}

/* GLib would ignore the value, so that --web.allow-unauthenticated=false meant the opposite. */
static bool switches_have_no_values(const struct flag_table *table, char **argv, GError **error)
{
    for (const struct flag *flag = table->flags; flag < table->flags + table->count; flag++) {
        g_autofree char *with_value = g_strdup_printf("--%s=", flag->name);
        for (char **word = argv; !flag->argument && *word; word++)
            if (g_str_has_prefix(*word, with_value))
                return FAIL(error, "--%s takes no value", flag->name);
    }
    return true;
}

static bool parse_command_line(struct parser *parser, int argc, char **argv, GError **error)
{
    const struct flag_table *table = parser->table;
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GPtrArray) help_texts = g_ptr_array_new_with_free_func(g_free);
    g_autofree GOptionEntry *entries = g_new0(GOptionEntry, table->count + 1);
    for (size_t i = 0; i < table->count; i++) {
        const struct flag *flag = &table->flags[i];
        g_ptr_array_add(help_texts,
                        flag->default_value
                            ? g_strdup_printf("%s (default: %s)", flag->help, flag->default_value)
                            : g_strdup(flag->help));
        entries[i] = (GOptionEntry){
            .long_name = flag->name,
            .flags = flag->argument ? G_OPTION_FLAG_FILENAME : G_OPTION_FLAG_NO_ARG,
            .arg = G_OPTION_ARG_CALLBACK,
            .arg_data = (void *)take_flag,
            .description = help_texts->pdata[i],
            .arg_description = flag->argument,
        };
    }
    GOptionGroup *group = g_option_group_new(NULL, NULL, NULL, parser, NULL);
    g_option_group_add_entries(group, entries);
    g_option_context_set_main_group(context, group);
    g_option_context_set_summary(context, table->summary);
    if (!switches_have_no_values(table, argv, error) ||
        !g_option_context_parse(context, &argc, &argv, error))
        return false;
    return argc == 1 || FAIL(error, "unexpected argument '%s'", argv[1]);
}

bool flags_parse(const struct flag_table *own, struct options *options, int argc, char **argv,
                 GError **error)
{
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct flag));
    g_array_append_vals(all, own->flags, (unsigned)own->count);
    g_array_append_vals(all, common_flags, G_N_ELEMENTS(common_flags));
    const struct flag_table *table =
        &(struct flag_table){own->summary, (void *)all->data, all->len};
    g_autofree bool *given = g_new0(bool, table->count);
    struct parser parser = {table, options, given};
    if (!parse_command_line(&parser, argc, argv, error))
        return false;
    for (size_t i = 0; i < table->count; i++) {
        const struct flag *flag = &table->flags[i];
        if (!given[i] && flag->default_value &&
            !set_flag(flag, options, flag->default_value, error))
            return false;
    }
    return true;
}
