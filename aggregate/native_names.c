#include "aggregate/native_names.h"

#include <inttypes.h>

#include "aggregate/binary/demangle.h"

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

bool native_frame_name(const struct placed_frame *frame, const struct process_memory *memory,
                       struct frame_name *name)
{
    struct binary *binary = frame->region->binary;
    uint64_t function_offset = name->address = frame_file_offset(frame);
    describe_module(frame, memory, &name->module);

    bool is_readable = binary && binary_lock(binary);
    if (is_readable) {
        if (binary_is_unchanged(binary))
            name->system_name = binary_symbol(binary, name->address, &function_offset);
        binary_unlock(binary);
    }
    if (name->system_name) {
        name->source = SOURCE_SYMBOL_TABLE;
        name->name = demangle(name->system_name);
        if (!name->name)
            name->name = g_strdup(name->system_name);
    } else {
        g_autofree char *file_name = g_path_get_basename(name->module.path);
        name->source = SOURCE_NONE;
        name->name = g_strdup_printf("%s+0x%" PRIx64, file_name, function_offset);
    }
    return is_readable || !binary;
}
