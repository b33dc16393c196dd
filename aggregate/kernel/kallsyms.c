#include "aggregate/kernel/kallsyms.h"

#include <stdio.h>

#include "aggregate/sorted_array.h"
#include "bpf/loaded_programs.h"

/* The kernel's own symbols come sorted, and neighbours start alike. So they are kept in groups, in
 * which each is its distance from the group's first, the length that its name shares with the one
 * before, and the rest of the name. That is about half of what plain entries would take. */
#define GROUP_SYMBOLS 32
#define MAX_NAME_BYTES 256

struct group {
    uint32_t text_offset, position;
};

struct module_symbol {
    uint64_t address;
    const char *name, *module;
};

struct module_extent {
    uint64_t begin, size;
    const char *name;
};

struct kallsyms {
    struct kernel_text text;
    GArray *groups;
    GByteArray *packed;
    GArray *modules, *module_symbols;
    GStringChunk *module_names;
};

struct packer {
    unsigned count;
    uint32_t text_offset;
    char name[MAX_NAME_BYTES];
};

/* "name size references dependents state address" */
static GArray *read_modules(void)
{
    GArray *modules = g_array_new(false, false, sizeof(struct module_extent));
    g_autofree char *text = NULL;
    g_file_get_contents("/proc/modules", &text, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", -1);
        if (g_strv_length(fields) < 6)
            continue;
        g_autofree char *name = g_strdup_printf("[%s]", fields[0]);
        struct module_extent module = {g_ascii_strtoull(fields[5], NULL, 16),
                                       g_ascii_strtoull(fields[1], NULL, 10),
                                       g_intern_string(name)};
        g_array_append_val(modules, module);
    }
    return modules;
}

static void pack(struct kallsyms *symbols, struct packer *packer, uint32_t text_offset,
                 const char *name)
{
    uint8_t shared = 0;
    uint32_t distance = text_offset - packer->text_offset;
    if (packer->count++ % GROUP_SYMBOLS == 0 || distance > UINT16_MAX) {
        struct group group = {text_offset, symbols->packed->len};
        g_array_append_val(symbols->groups, group);
        packer->text_offset = text_offset;
        distance = 0;
    } else {
        while (name[shared] && name[shared] == packer->name[shared])
            shared++;
    }
    const uint8_t header[] = {(uint8_t)distance, (uint8_t)(distance >> 8), shared};
    g_byte_array_append(symbols->packed, header, sizeof header);
    unsigned rest_bytes = (unsigned)strlen(name + shared) + 1;
    g_byte_array_append(symbols->packed, (const uint8_t *)name + shared, rest_bytes);
    memcpy(packer->name + shared, name + shared, rest_bytes);
}

/* On some kernels each function has a symbol for the bytes before it, which are never run. */
static bool is_padding(const char *name)
{
    return !strncmp(name, "__pfx_", 6) || !strncmp(name, "__cfi_", 6);
}

/* "address type name", then a tab and the module if it is in one. */
static void add_line(struct kallsyms *symbols, struct packer *packer, char *line)
{
    char *at = strchr(line, ' ');
    if (!at || !at[1] || at[2] != ' ' || !strchr("tTwWDR", at[1]) || is_padding(at + 3))
        return;
    uint64_t address = strtoull(line, NULL, 16);
    if (!address)
        return;
    char *name = g_strchomp(at + 3);
    char *module = strchr(name, '\t');
    name[MIN(strcspn(name, "\t"), MAX_NAME_BYTES - 1)] = 0;
    if (g_str_equal(name, "_etext")) /* arm64 lists it as data */
        symbols->text.end = address;
    if (!strchr("tTwW", at[1]))
        return;

    if (module && g_str_equal(module + 1, BPF_MODULE)) {
        loaded_programs_add(address, 0, name);
    } else if (module) {
        struct module_symbol symbol = {address, g_string_chunk_insert(symbols->module_names, name),
                                       g_intern_string(module + 1)};
        g_array_append_val(symbols->module_symbols, symbol);
    } else if (!symbols->text.begin) {
        symbols->text.begin = g_str_equal(name, "_stext") ? address : 0;
    } else if (!symbols->text.end) {
        pack(symbols, packer, (uint32_t)(address - symbols->text.begin), name);
    }
}

static int compare_module_symbols(const void *left, const void *right)
{
    uint64_t a = ((const struct module_symbol *)left)->address;
    uint64_t b = ((const struct module_symbol *)right)->address;
    return (a > b) - (a < b);
}

struct kallsyms *kallsyms_read(void)
{
    struct kallsyms *symbols = g_new(struct kallsyms, 1);
    *symbols = (struct kallsyms){
        .groups = g_array_new(false, false, sizeof(struct group)),
        .packed = g_byte_array_sized_new(1 << 20),
        .modules = read_modules(),
        .module_symbols = g_array_new(false, false, sizeof(struct module_symbol)),
        .module_names = g_string_chunk_new(16384),
    };
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return symbols;
    char buffer[16384];
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    struct packer packer = {0};
    for (char line[1024]; fgets(line, sizeof line, file);)
        add_line(symbols, &packer, line);
    fclose(file);
    g_array_sort(symbols->module_symbols, compare_module_symbols);
    return symbols;
}

void kallsyms_free(struct kallsyms *symbols)
{
    if (!symbols)
        return;
    g_array_unref(symbols->groups);
    g_byte_array_unref(symbols->packed);
    g_array_unref(symbols->modules);
    g_array_unref(symbols->module_symbols);
    g_string_chunk_free(symbols->module_names);
    g_free(symbols);
}

bool kallsyms_is_current(const struct kallsyms *symbols)
{
    g_autoptr(GArray) modules = read_modules();
    return modules->len == symbols->modules->len &&
           (!modules->len || !memcmp(modules->data, symbols->modules->data,
                                     modules->len * sizeof(struct module_extent)));
}

static bool group_starts_by(const void *group, uint64_t text_offset)
{
    return ((const struct group *)group)->text_offset <= text_offset;
}

static char *find_built_in(const struct kallsyms *symbols, uint64_t text_offset)
{
    size_t count = count_leading(symbols->groups, group_starts_by, text_offset);
    if (!count)
        return NULL;
    const struct group *group = &g_array_index(symbols->groups, struct group, count - 1);
    const uint8_t *at = symbols->packed->data + group->position;
    const uint8_t *end = symbols->packed->data +
                         (count < symbols->groups->len ? group[1].position : symbols->packed->len);
    char name[MAX_NAME_BYTES];
    while (at < end && group->text_offset + at[0] + (uint32_t)(at[1] << 8) <= text_offset)
        at += 3 + g_strlcpy(name + at[2], (const char *)at + 3, sizeof name - at[2]) + 1;
    return g_strdup(name);
}

static bool symbol_starts_by(const void *symbol, uint64_t address)
{
    return ((const struct module_symbol *)symbol)->address <= address;
}

struct kernel_symbol kallsyms_find(const struct kallsyms *symbols, uint64_t address)
{
    if (address >= symbols->text.begin && address < symbols->text.end)
        return (struct kernel_symbol){find_built_in(symbols, address - symbols->text.begin), NULL};

    size_t count = count_leading(symbols->module_symbols, symbol_starts_by, address);
    for (unsigned i = 0; count && i < symbols->modules->len; i++) {
        const struct module_symbol *symbol =
            &g_array_index(symbols->module_symbols, struct module_symbol, count - 1);
        const struct module_extent *module =
            &g_array_index(symbols->modules, struct module_extent, i);
        if (module->name == symbol->module && address - module->begin < module->size)
            return (struct kernel_symbol){g_strdup(symbol->name), symbol->module};
    }
    return (struct kernel_symbol){0};
}

struct kernel_text kallsyms_text(const struct kallsyms *symbols)
{
    return symbols->text;
}

size_t kallsyms_bytes(const struct kallsyms *symbols)
{
    return symbols->packed->len + symbols->groups->len * sizeof(struct group) +
           symbols->module_symbols->len * (2 * sizeof(struct module_symbol));
}
