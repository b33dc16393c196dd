#include "aggregate/native_names.h"

#include <inttypes.h>

#include "aggregate/binary/demangle.h"
#include "aggregate/process/debug_file.h"

/* New frames come in bursts, and one look at their file serves them all. */
#define UNCHANGED_FOR_NS MILLISECOND_NS

struct frame_key native_frame_key(const struct placed_frame *frame)
{
    const struct mapped_file *file = frame->region->mapping->file;
    return (struct frame_key){hash_mix(file->path_hash, region_file_id(frame->region)),
                              frame_file_offset(frame)};
}

static void describe_module(const struct placed_frame *frame, const struct process_memory *memory,
                            struct module_name *module)
{
    const struct mapping *mapping = frame->region->mapping;
    const struct binary *binary = frame->region->binary;
    const GElf_Phdr *code =
        binary ? elf_file_code_segment(binary->elf, frame_file_offset(frame)) : NULL;
    *module = (struct module_name){
        .path = mapping->file->path,
        .build_id = binary ? binary->elf->build_id_hex : NULL,
        .begin = code ? code->p_offset & ~(STACK_PAGE_BYTES - 1) : mapping->file_offset,
        .end = code ? code->p_offset + code->p_filesz
                    : mapping->file_offset + (mapping->end - mapping->start),
        .is_program = mapping->file == memory->executable,
    };
}

/* With the binary's lock. If it finds no name, `*function_offset` may still be set. */
static void read_name(struct binary *binary, struct frame_name *name, uint64_t *function_offset)
{
    uint64_t address = 0;
    name->module.has_lines = binary_go(binary) || binary->dwarf_file;
    if (elf_file_code_address(binary->elf, name->address, &address))
        go_table_lines(binary_go(binary), address, &name->lines);
    name->source = SOURCE_GO;
    if (name->lines.count)
        return;

    char *symbol = binary_symbol(binary, name->address, function_offset);
    name->source = SOURCE_SYMBOL_TABLE;
    if (symbol) {
        char *demangled = demangle(symbol);
        source_lines_add(&name->lines,
                         (struct source_line){demangled ? demangled : g_strdup(symbol), symbol});
    }
}

void native_names_prepare(const struct code_region *region, const struct process_memory *memory,
                          const GPtrArray *debug_directories)
{
    struct binary *binary = region->binary;
    if (binary->has_sought_debug_file)
        return;
    binary->debug_file = debug_file_find(binary->elf, region->mapping->file->path,
                                         &memory->process->lineage, debug_directories);
    if (debug_file_has_dwarf(binary->elf))
        binary->dwarf_file = binary->elf;
    else if (debug_file_has_dwarf(binary->debug_file))
        binary->dwarf_file = binary->debug_file;
    binary->has_sought_debug_file = true;
}

size_t native_names_unread_bytes(const struct placed_frame *frame,
                                 const struct process_memory *memory,
                                 const GPtrArray *debug_directories)
{
    struct binary *binary = frame->region->binary;
    if (!binary || binary->has_sought_debug_file || !binary_lock(binary))
        return 0;
    native_names_prepare(frame->region, memory, debug_directories);
    const struct elf_file *file = binary->debug_file ? binary->debug_file : binary->elf;
    size_t bytes = binary_go(binary) ? 0 : symbol_table_estimate_bytes(file);
    binary_unlock(binary);
    return bytes;
}

static bool is_unchanged(struct binary *binary)
{
    int64_t now = now_ns();
    if (now - binary->unchanged_ns >= UNCHANGED_FOR_NS && binary_is_unchanged(binary))
        binary->unchanged_ns = now;
    return now - binary->unchanged_ns < UNCHANGED_FOR_NS;
}

bool native_frame_name(const struct placed_frame *frame, const struct process_memory *memory,
                       const GPtrArray *debug_directories, struct frame_name *name)
{
    struct binary *binary = frame->region->binary;
    uint64_t function_offset = name->address = frame_file_offset(frame);
    describe_module(frame, memory, &name->module);

    bool is_readable = binary && binary_lock(binary);
    if (is_readable) {
        native_names_prepare(frame->region, memory, debug_directories);
        if (is_unchanged(binary))
            read_name(binary, name, &function_offset);
        binary_unlock(binary);
    }
    if (!name->lines.count) {
        g_autofree char *file_name = g_path_get_basename(name->module.path);
        char *text = g_strdup_printf("%s+0x%" PRIx64, file_name, function_offset);
        name->source = SOURCE_NONE;
        source_lines_add(&name->lines, (struct source_line){.name = text});
    }
    return is_readable || !binary;
}
