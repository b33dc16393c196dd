#include "aggregate/kernel/kernel_names.h"

#include "aggregate/binary/elf_file.h"
#include "aggregate/kernel/kallsyms.h"
#include "bpf/clock.h"
#include "bpf/loaded_programs.h"
#include "bpf/rule.h"

/* Modules and BPF programs come and go, so their frames are named afresh every 17 seconds. */
#define LOADED_CODE_EPOCH_SHIFT 34

struct kernel_names {
    GMutex lock;
    struct kallsyms *symbols;
    int64_t checked_ns;
    char build_id[2 * MAX_BUILD_ID_BYTES + 1];
    _Atomic uint64_t text_begin, text_size;
    _Atomic size_t bytes;
};

struct kernel_names *kernel_names_new(void)
{
    struct kernel_names *names = g_new0(struct kernel_names, 1);
    g_mutex_init(&names->lock);
    g_autofree char *notes = NULL;
    size_t size = 0;
    if (g_file_get_contents("/sys/kernel/notes", &notes, &size, NULL))
        elf_notes_build_id(notes, size, 4, names->build_id);
    return names;
}

void kernel_names_free(struct kernel_names *names)
{
    if (!names)
        return;
    kallsyms_free(names->symbols);
    g_mutex_clear(&names->lock);
    g_free(names);
}

static bool is_built_in(const struct kernel_names *names, uint64_t address)
{
    return address - names->text_begin < names->text_size;
}

struct frame_key kernel_frame_key(struct kernel_names *names, uint64_t address, int64_t time_ns)
{
    uint64_t epoch =
        is_built_in(names, address) ? 0 : 1 + ((uint64_t)time_ns >> LOADED_CODE_EPOCH_SHIFT);
    return (struct frame_key){hash_mix(SOURCE_KALLSYMS, epoch << 8), address};
}

static void refresh_symbols(struct kernel_names *names)
{
    int64_t now = now_ns();
    if (names->symbols && now - names->checked_ns < SECOND_NS)
        return;
    names->checked_ns = now;
    if (names->symbols && kallsyms_is_current(names->symbols))
        return;
    kallsyms_free(names->symbols);
    names->symbols = kallsyms_read();
    struct kernel_text text = kallsyms_text(names->symbols);
    names->text_begin = text.begin;
    names->text_size = text.end - MIN(text.begin, text.end);
    names->bytes = kallsyms_bytes(names->symbols);
}

void kernel_names_load(struct kernel_names *names)
{
    g_mutex_lock(&names->lock);
    refresh_symbols(names);
    g_mutex_unlock(&names->lock);
}

void kernel_frame_name(struct kernel_names *names, uint64_t address, struct frame_name *name)
{
    g_mutex_lock(&names->lock);
    if (!is_built_in(names, address))
        refresh_symbols(names);
    struct kernel_symbol symbol = kallsyms_find(names->symbols, address);
    g_mutex_unlock(&names->lock);
    char *program = symbol.name ? NULL : loaded_programs_find(address);
    if (program)
        symbol = (struct kernel_symbol){program, BPF_MODULE};

    name->source = symbol.name ? SOURCE_KALLSYMS : SOURCE_NONE;
    source_lines_add(
        &name->lines,
        (struct source_line){g_strdup(symbol.name ? symbol.name : "[kernel]"), symbol.name});
    name->address = is_built_in(names, address) ? address - names->text_begin : 0;
    name->module = symbol.module ? (struct module_name){.path = symbol.module}
                                 : (struct module_name){"[kernel.kallsyms]", names->build_id, 0,
                                                        names->text_size};
}

size_t kernel_names_bytes(const struct kernel_names *names)
{
    return names->bytes;
}
