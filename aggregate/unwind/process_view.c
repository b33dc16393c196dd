#include "aggregate/unwind/process_view.h"

#include "aggregate/process/procfs.h"

#define MAX_ENTRY_BYTES (UINT64_C(1) << 31)

static struct view_mapping entry_for(const struct placed_frame *frame)
{
    const struct mapping *mapping = frame->region->mapping;
    uint64_t skipped = (frame->pc - mapping->start) & ~(MAX_ENTRY_BYTES - 1);
    return (struct view_mapping){
        .start = mapping->start + skipped,
        .size = (uint32_t)MIN(mapping->end - mapping->start - skipped, MAX_ENTRY_BYTES),
        .file_id = region_file_id(frame->region),
        .file_page = (uint32_t)((mapping->file_offset + skipped) >> VIEW_PAGE_SHIFT),
    };
}

/* Where four bytes are that tell this file from another build of it: the build ID's last, or else
 * those of the ELF header that say where the file's contents end. */
static uint64_t signature_offset(const struct elf_file *file)
{
    if (file->build_id.size >= sizeof(uint32_t))
        return file->build_id.offset + file->build_id.size - sizeof(uint32_t);
    return offsetof(Elf64_Ehdr, e_shoff);
}

/* BPF cannot fault a page in, and a fork does not copy its parent's page table entries for files.
 * Reading the signature from the process here is what lets BPF read it afterwards. */
static void add_check(struct view_mapping *entry, const struct placed_frame *frame,
                      const struct process_memory *memory)
{
    const struct mapped_file *mapped = frame->region->mapping->file;
    if (!mapped || !mapped->inode || mapped == memory->executable)
        return; /* never unloaded */
    const struct elf_file *file = frame->region->binary->elf;
    uint64_t offset = signature_offset(file);
    uint64_t code_address = 0;
    uint64_t signature_address = 0;
    if (!elf_file_code_address(file, frame_file_offset(frame), &code_address) ||
        !elf_file_address_of(file, offset, &signature_address) ||
        !elf_file_read(file, offset, &entry->check_value, sizeof entry->check_value))
        return;

    uint64_t address = frame->pc - code_address + signature_address;
    int64_t distance = (int64_t)(address - entry->start);
    uint32_t live = 0;
    bool matches = procfs_read_memory(process_pid(memory->process), address, &live, sizeof live) &&
                   live == entry->check_value;
    /* A loader maps the whole file, so a mismatch means that it is gone already. */
    if (distance == (int32_t)distance && (matches || elf_file_segment(file, PT_DYNAMIC)))
        entry->check_offset = (int32_t)distance;
}

static bool has_entry(const struct process_view *view, const struct view_mapping *entry)
{
    for (uint64_t i = 0; i < view->count; i++)
        if (!memcmp(&view->mappings[i], entry, offsetof(struct view_mapping, check_offset)))
            return true;
    return false;
}

static bool put_entry(struct process_view *view, const struct view_mapping *entry)
{
    uint64_t first = 0;
    while (first < view->count &&
           view->mappings[first].start + view->mappings[first].size <= entry->start)
        first++;
    uint64_t end = first;
    while (end < view->count && view->mappings[end].start < entry->start + entry->size)
        end++;
    uint64_t count = view->count + 1 - (end - first);
    if (count > VIEW_MAPPINGS)
        return false;
    memmove(&view->mappings[first + 1], &view->mappings[end], (view->count - end) * sizeof *entry);
    view->mappings[first] = *entry;
    view->count = count;
    return true;
}

/* Returns how many entries it put, or -1 if the view is full. */
static int put_regions(struct process_view *view, const struct native_stack *stack, bool refresh)
{
    int count = 0;
    const struct code_region *unseen = stack->regions; /* they are in the order of first use */
    for (size_t i = 0; i < stack->depth; i++) {
        const struct placed_frame *frame = &stack->frames[i];
        if (frame->region != unseen)
            continue;
        unseen++;
        struct view_mapping entry = entry_for(frame);
        if (region_is_unreadable(frame->region) || (!refresh && has_entry(view, &entry)))
            continue;
        add_check(&entry, frame, stack->memory);
        if (!put_entry(view, &entry))
            return -1;
        count++;
    }
    return count;
}

void process_view_update(struct sampler *sampler, const struct sample_record *sample,
                         const struct native_stack *stack, bool is_wrong)
{
    struct process *process = stack->memory->process;
    if (process->exited || !io_lock_acquire(&process->lock))
        return;
    if (!process->view)
        process->view = g_new0(struct process_view, 1);

    /* A sample taken after the last update shows that the kernel's copy is not enough. */
    bool is_news = (int64_t)sample->time_ns > process->view_installed_ns;
    bool starts_over = (is_wrong && is_news) || process->view_key != sample->process_key;
    if (starts_over)
        process->view->count = 0;
    int count = put_regions(process->view, stack, is_news && sample->state == WALK_NEEDS_VIEW);
    if (count < 0) {
        process->view->count = 0;
        put_regions(process->view, stack, true);
    }
    if (count || starts_over) {
        sampler_set_view(sampler, sample->process_key, process->view);
        process->view_key = sample->process_key;
        process->view_installed_ns = now_ns();
    }
    io_lock_release(&process->lock);
}
