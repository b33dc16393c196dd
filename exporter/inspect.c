#include "exporter/inspect.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "aggregate/process/debug_file.h"
#include "bpf/error.h"
#include "exporter/inspect_module.h"
#include "exporter/options.h"
#include "exporter/quantity.h"

struct inspection {
    const char *target;
    bool has_address;
    uint64_t address;
    GRegex *pattern;
    GPtrArray *debug_directories;
};

static bool parse_address(const char *text, struct inspection *inspection, GError **error)
{
    char *end = NULL;
    inspection->has_address = true;
    inspection->address = g_ascii_strtoull(text, &end, g_str_has_prefix(text, "0x") ? 16 : 10);
    return (g_ascii_isdigit(*text) && !*end) ||
           FAIL(error, "--address: '%s' is not a number, such as 0x1200 or 4608", text);
}

static bool parse_arguments(struct inspection *inspection, int argc, char **argv, GError **error)
{
    g_autofree char *address = NULL;
    g_autofree char *symbol = NULL;
    g_auto(GStrv) directories = NULL;
    const GOptionEntry entries[] = {
        {"address", 0, 0, G_OPTION_ARG_FILENAME, &address,
         "Explain an address of the process, or an offset in the file", "A"},
        {"symbol", 0, 0, G_OPTION_ARG_FILENAME, &symbol, "List the functions that match", "REGEX"},
        {"symbols.debug-dir", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &directories,
         "Where this host keeps debug files; repeatable", "DIRECTORY"},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = g_option_context_new("inspect PID|FILE");
    g_option_context_set_summary(context, "Shows how well a program can be unwound and named.");
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    if (argc != 2 || (address && symbol))
        return FAIL(error, "give one PID or file, and at most one of --address and --symbol");
    inspection->target = argv[1];
    for (char **directory = directories; directory && *directory; directory++)
        g_ptr_array_add(inspection->debug_directories, g_canonicalize_filename(*directory, NULL));
    if (!directories)
        g_ptr_array_add(inspection->debug_directories, g_strdup(DEFAULT_DEBUG_DIRECTORY));
    inspection->pattern = symbol ? g_regex_new(symbol, G_REGEX_RAW, 0, error) : NULL;
    if (symbol && !inspection->pattern) {
        g_prefix_error(error, "--symbol: ");
        return false;
    }
    return !address || parse_address(address, inspection, error);
}

/* A file is treated as a process that has it mapped whole at address 0. */
static struct process *process_for_file(const char *name, struct file_table *files, GError **error)
{
    g_autofree char *path = realpath(name, NULL);
    struct stat status = {0};
    if (!path || stat(path, &status) || access(path, R_OK) || !S_ISREG(status.st_mode)) {
        (void)FAIL(error, "cannot read %s: %s", name,
                   status.st_mode && !S_ISREG(status.st_mode) ? "not a regular file"
                                                              : g_strerror(errno));
        return NULL;
    }
    struct process *process = process_new((struct lineage){{(uint32_t)getpid()}}, false);
    struct mapping_report report = {.end = (uint64_t)MAX(status.st_size, 1),
                                    .device = status.st_dev,
                                    .inode = status.st_ino,
                                    .path = path};
    struct mapping mapping = file_table_mapping(files, 0, &report, now_ns() + SECOND_NS);
    address_space_map(&process->mappings, &mapping);
    return process;
}

/* Returns how many things it printed. */
static unsigned inspect_mapping(const struct inspection *inspection,
                                const struct process_memory *memory, const struct mapping *mapping)
{
    struct inspected_module module = {{mapping, mapping_binary(mapping, &memory->process->lineage)},
                                      memory,
                                      inspection->debug_directories};
    unsigned count = 1;
    if (inspection->pattern)
        count = module.region.binary ? inspect_symbols(&module, inspection->pattern) : 0;
    else if (!mapping->file)
        inspect_print(
            "[jit]: code in no file. It needs frame pointers, and for names a perf map or "
            "a jitdump.");
    else if (!module.region.binary)
        inspect_print("%s: cannot be opened", mapping->file->path);
    else if (inspection->has_address)
        inspect_address(&module, inspection->address);
    else
        inspect_summary(&module);
    binary_unref(module.region.binary);
    return count;
}

static bool inspect_memory(const struct inspection *inspection, const struct process_memory *memory,
                           GError **error)
{
    if (!memory->is_whole)
        return FAIL(error,
                    "cannot read the mappings of process %s: it has ended, is a kernel "
                    "thread, or is another user's",
                    inspection->target);
    if (inspection->has_address) {
        const struct mapping *mapping = process_memory_find(memory, inspection->address);
        return (mapping && inspect_mapping(inspection, memory, mapping)) ||
               FAIL(error, "there is no code at 0x%" PRIx64, inspection->address);
    }
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    const struct address_space *space = memory->older ? memory->older : memory->recent;
    unsigned count = 0;
    for (const struct mapping *mapping = address_space_next(space, 0); mapping;
         mapping = address_space_next(space, mapping->end))
        if (mapping->start < INT64_MAX /* not [vsyscall] */ &&
            (g_hash_table_add(seen, mapping->file) || inspection->pattern))
            count += inspect_mapping(inspection, memory, mapping);
    return count || FAIL(error, "no function matches");
}

static bool inspect(const struct inspection *inspection, GError **error)
{
    struct file_table *files = file_table_new();
    uint64_t pid = 0;
    struct process *process = parse_integer(inspection->target, 1, INT32_MAX, &pid, NULL)
                                  ? process_new((struct lineage){{(uint32_t)pid}}, true)
                                  : process_for_file(inspection->target, files, error);
    bool found = false;
    if (process) {
        struct process_snapshot snapshot = {process, process->mappings};
        struct process_memory memory = process_memory_load(&snapshot, files, 0);
        found = inspect_memory(inspection, &memory, error);
    }
    process_unref(process);
    file_table_free(files);
    return found;
}

int inspect_main(int argc, char **argv)
{
    g_autoptr(GPtrArray) directories = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) error = NULL;
    struct inspection inspection = {.debug_directories = directories};
    int status = EXIT_BAD_FLAG;
    if (parse_arguments(&inspection, argc, argv, &error))
        status = inspect(&inspection, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (error)
        g_critical("%s", error->message);
    g_clear_pointer(&inspection.pattern, g_regex_unref);
    return status;
}
