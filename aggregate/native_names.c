#include "aggregate/native_names.h"

#include <inttypes.h>

#include "aggregate/binary/demangle.h"
#include "aggregate/process/debug_file.h"

#define MAX_INDEX_BYTES ((size_t)32 << 20)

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
    name->module.has_lines = binary_go(binary) || debug_file_with_dwarf(binary);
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
    if (!binary->has_sought_debug_file)
        binary->debug_file = debug_file_find(binary->elf, region->mapping->file->path,
                                             &memory->process->lineage, debug_directories);
    binary->has_sought_debug_file = true;
}

/* An index has a smaller entry than the file for each symbol that is a function. */
static size_t index_bytes(const struct elf_file *file)
{
    const GElf_Shdr *symbols = elf_file_section(file, ".symtab");
    struct elf_extent extent =
        elf_section_extent(symbols ? symbols : elf_file_section(file, ".dynsym"));
    return MIN(MIN(extent.size, file->size) / 3 * 2, MAX_INDEX_BYTES);
}

size_t native_names_unread_bytes(const struct placed_frame *frame,
                                 const struct process_memory *memory,
                                 const GPtrArray *debug_directories)
{
    struct binary *binary = frame->region->binary;
    if (!binary || !binary_lock(binary))
        return 0;
    native_names_prepare(frame->region, memory, debug_directories);
    bool is_unread = !binary->symbols && !binary->debug_symbols && !binary_go(binary);
    size_t bytes =
        is_unread ? index_bytes(binary->debug_file ? binary->debug_file : binary->elf) : 0;
    binary_unlock(binary);
    return bytes;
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
        if (binary_is_unchanged(binary))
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
