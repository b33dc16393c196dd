#include "aggregate/unwind/process_view.h"

#include "aggregate/process/procfs.h"

#define MAX_ENTRY_BYTES (UINT64_C(1) << 31)

/* JITs leave guard pages and headers between pieces of code. A library needs more room than this.
 */
#define MAX_JOINED_GAP_BYTES (UINT64_C(3) << VIEW_PAGE_SHIFT)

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

static uint64_t end_of(const struct view_mapping *entry)
{
    return entry->start + entry->size;
}

static bool has_entry(const struct process_view *view, const struct view_mapping *entry)
{
    for (const struct view_mapping *held = view->mappings; held < view->mappings + view->count;
         held++) {
        bool is_anonymous = (held->file_id | entry->file_id) == FILE_ID_ANONYMOUS;
        if (is_anonymous ? held->start <= entry->start && end_of(entry) <= end_of(held)
                         : !memcmp(held, entry, offsetof(struct view_mapping, check_offset)))
            return true;
    }
    return false;
}

static bool can_be_joined(const struct view_mapping *a, const struct view_mapping *b,
                          const struct process_memory *memory)
{
    uint64_t gap_begin = MIN(end_of(a), end_of(b));
    uint64_t gap_end = MAX(a->start, b->start);
    if ((a->file_id | b->file_id) != FILE_ID_ANONYMOUS ||
        gap_end > gap_begin + MAX_JOINED_GAP_BYTES ||
        MAX(end_of(a), end_of(b)) - MIN(a->start, b->start) > MAX_ENTRY_BYTES)
        return false;
    for (uint64_t page = gap_begin; page < gap_end; page += 1U << VIEW_PAGE_SHIFT) {
        const struct mapping *between = process_memory_find(memory, page);
        if (between && between->file)
            return false;
    }
    return true;
}

/* Widens an entry of anonymous code over its neighbours, which it will then replace. */
static void join_neighbours(const struct process_view *view, struct view_mapping *entry,
                            const struct process_memory *memory)
{
    for (uint64_t i = 0; i < view->count; i++) {
        if (!can_be_joined(&view->mappings[i], entry, memory))
            continue;
        uint64_t end = MAX(end_of(&view->mappings[i]), end_of(entry));
        entry->start = MIN(entry->start, view->mappings[i].start);
        entry->size = (uint32_t)(end - entry->start);
    }
}

static bool put_entry(struct process_view *view, const struct view_mapping *entry)
{
    uint64_t first = 0;
    while (first < view->count && end_of(&view->mappings[first]) <= entry->start)
        first++;
    uint64_t end = first;
    while (end < view->count && view->mappings[end].start < end_of(entry))
        end++;
    uint64_t count = view->count + 1 - (end - first);
    if (count > VIEW_MAPPINGS)
        return false;
    memmove(&view->mappings[first + 1], &view->mappings[end], (view->count - end) * sizeof *entry);
    view->mappings[first] = *entry;
    view->count = count;
    return true;
}

/* Spills the entry for each page of it that the stack has, from `first` on. */
static void spill(struct sampler *sampler, struct process_view *view,
                  const struct view_mapping *entry, const struct native_stack *stack, size_t first)
{
    if (!view->spill_id)
        view->spill_id = hash_mix((uint64_t)now_ns(), (uintptr_t)view) | 1;
    uint64_t last_key = 0;
    for (const struct placed_frame *frame = stack->frames + first;
         frame < stack->frames + stack->depth; frame++) {
        uint64_t key = view_spill_key(view, frame->pc);
        if (frame->pc - entry->start < entry->size && key != last_key)
            sampler_set_spill(sampler, last_key = key, entry);
    }
}

/* True if the view has changed. */
static bool put_regions(struct sampler *sampler, struct process_view *view,
                        const struct native_stack *stack, bool refresh)
{
    bool has_changed = false;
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
        join_neighbours(view, &entry, stack->memory);
        if (put_entry(view, &entry)) {
            has_changed = true;
        } else {
            has_changed |= !view->spill_id;
            spill(sampler, view, &entry, stack, i);
        }
    }
    return has_changed;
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
        process->view->count = process->view->spill_id = 0;
    bool refresh = is_news && sample->state == WALK_NEEDS_VIEW;
    if (put_regions(sampler, process->view, stack, refresh) || starts_over) {
        sampler_set_view(sampler, sample->process_key, process->view);
        process->view_key = sample->process_key;
        process->view_installed_ns = now_ns();
    }
    io_lock_release(&process->lock);
}
