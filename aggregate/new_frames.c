#include "aggregate/new_frames.h"

#include <fcntl.h>

#include "aggregate/maintenance.h"
#include "aggregate/native_names.h"
#include "aggregate/process/debug_file.h"

void new_frames_name(void *context, size_t index, struct frame_key *key, struct frame_name *name)
{
    struct new_frames *frames = context;
    const struct frame_origin *origin = &frames->builder->origins[index];
    bool is_native = origin->kind == ORIGIN_NATIVE || origin->kind == ORIGIN_INTERPRETER;
    if (is_native)
        maintenance_make_room(frames->pipeline, native_names_unread_bytes(
                                                    origin->subject, frames->builder->memory,
                                                    frames->builder->sources.debug_directories));
    stack_builder_name(frames->builder, index, key, name);
    /* What is inlined into an interpreter's loop would stand above the language's frame, not below.
     */
    if (origin->kind == ORIGIN_NATIVE && name->source != SOURCE_GO)
        frames->frames[frames->count++] = (struct new_frame){origin->subject, *key};
}

static int copy_fd(const struct elf_file *file)
{
    return file ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
}

static struct dwarf_files locate(const struct stack_builder *builder, const struct binary *binary,
                                 const struct elf_file *dwarf)
{
    struct elf_file *shared =
        dwarf ? debug_file_find_shared(dwarf, &builder->memory->process->lineage,
                                       builder->sources.debug_directories)
              : NULL;
    struct dwarf_files files = {copy_fd(dwarf), copy_fd(shared)};
    g_strlcpy(files.order.build_id_hex, binary->elf->build_id_hex, sizeof files.order.build_id_hex);
    elf_file_free(shared);
    return files;
}

static void ask(const struct stack_builder *builder, const struct new_frame *new_frame,
                struct debug_info *info, bool may_fetch)
{
    struct binary *binary = new_frame->frame->region->binary;
    struct line_question question = {new_frame->key, 0};
    if (!binary || !binary->has_sought_debug_file)
        return;
    const struct elf_file *dwarf = binary->dwarf_file;
    if ((!dwarf && !(may_fetch && binary->elf->build_id.size)) ||
        !elf_file_code_address(binary->elf, frame_file_offset(new_frame->frame),
                               &question.address) ||
        debug_info_ask(info, binary->id, question))
        return;
    debug_info_add_binary(info, binary->id, locate(builder, binary, dwarf));
    debug_info_ask(info, binary->id, question);
}

void new_frames_ask_for_lines(const struct new_frames *frames)
{
    const struct pipeline *pipeline = frames->pipeline;
    for (size_t i = 0; pipeline->debug_info && i < frames->count; i++)
        ask(frames->builder, &frames->frames[i], pipeline->debug_info,
            pipeline->options.debuginfod_urls);
}
