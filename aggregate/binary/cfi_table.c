#include "aggregate/binary/cfi_table.h"

#include <dwarf.h>

#define MAX_ENTRY_BYTES (1U << 20)
#define MAX_FUNCTIONS (1U << 24)
#define MAX_SCANNED_FUNCTIONS (1U << 20)
#define CHUNK_ENTRIES 256U

/* As in .eh_frame_hdr: both relative to the table's base. */
struct index_entry {
    int32_t function, description;
};

struct cfi_table {
    const struct elf_file *file;
    bool damaged;
    uint64_t base_address;
    uint32_t count;

    /* The index is in the file, with the first key of each chunk remembered once read; */
    uint64_t index_offset;
    int32_t *chunk_keys; /* 0: not read yet */
    /* or it was built here, because the linker wrote none. */
    GArray *built_index;

    /* In the table of a .debug_frame, which is not loaded, an entry's address is its position. */
    struct elf_extent debug_section;
    struct cfi_table *debug_table;

    struct elf_window index_window, function_window, common_window;
};

/* Returns what follows the length of the CIE or FDE at `address`. */
static struct cursor read_entry(struct cfi_table *table, struct elf_window *window,
                                uint64_t address)
{
    uint64_t offset = table->debug_section.offset + address;
    uint32_t length = 0;
    const uint8_t *bytes =
        address < table->debug_section.size || elf_file_offset_of(table->file, address, &offset)
            ? elf_window_read(window, table->file, offset, sizeof length)
            : NULL;
    if (bytes)
        memcpy(&length, bytes, sizeof length);
    bytes = length && length <= MAX_ENTRY_BYTES
                ? elf_window_read(window, table->file, offset + sizeof length, length)
                : NULL;
    return bytes ? cursor_over(bytes, length) : (struct cursor){.failed = true};
}

static bool decode_entry(struct cfi_table *table, struct cursor entry, uint64_t address,
                         struct cfi_function *function)
{
    uint64_t common_id = table->debug_section.size ? UINT32_MAX : 0;
    uint64_t link = cursor_unsigned(&entry, 4);
    if (link == common_id)
        return false;
    struct cursor body =
        read_entry(table, &table->common_window, common_id ? link : address + 4 - link);
    struct cfi_common common;
    return cursor_unsigned(&body, 4) == common_id && cfi_decode_common(body, &common) &&
           cfi_decode_function(entry, address + 8, &common, function);
}

static int compare_entries(const void *left, const void *right)
{
    int32_t a = ((const struct index_entry *)left)->function;
    int32_t b = ((const struct index_entry *)right)->function;
    return (a > b) - (a < b);
}

static void build_index(struct cfi_table *table, uint64_t begin, uint64_t size)
{
    table->base_address = begin;
    table->built_index = g_array_new(false, false, sizeof(struct index_entry));
    uint64_t position = 0;
    for (unsigned i = 0; i < MAX_SCANNED_FUNCTIONS && position < MIN(size, INT32_MAX); i++) {
        struct cursor entry = read_entry(table, &table->function_window, begin + position);
        struct cfi_function function;
        if (entry.failed)
            break;
        if (decode_entry(table, entry, begin + position, &function) &&
            function.end > function.begin && function.begin) { /* 0: the linker dropped it */
            struct index_entry found = {(int32_t)(function.begin - begin), (int32_t)position};
            g_array_append_val(table->built_index, found);
        }
        position += 4 + cursor_left(&entry);
    }
    g_array_sort(table->built_index, compare_entries);
    table->count = table->built_index->len;
}

static void open_header(struct cfi_table *table, const GElf_Phdr *segment)
{
    uint8_t bytes[24] = {0};
    elf_file_read(table->file, segment->p_offset, bytes, MIN(sizeof bytes, segment->p_filesz));
    struct cursor header = cursor_over(bytes, sizeof bytes);
    uint8_t version = cursor_byte(&header);
    uint8_t frames_encoding = cursor_byte(&header);
    uint8_t count_encoding = cursor_byte(&header);
    uint8_t entry_encoding = cursor_byte(&header);
    uint64_t frames = cfi_read_pointer(&header, frames_encoding, segment->p_vaddr + 4);
    table->damaged = version != 1 || header.failed;
    if (table->damaged)
        return;
    if (entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
        build_index(table, frames, elf_file_extent_from(table->file, frames).size);
        return;
    }
    uint64_t count = cfi_read_pointer(&header, count_encoding, 0);
    table->damaged = header.failed || count > MIN(MAX_FUNCTIONS, segment->p_filesz / 8);
    table->count = table->damaged ? 0 : (uint32_t)count;
    table->base_address = segment->p_vaddr;
    table->index_offset = segment->p_offset + (uint64_t)(header.at - bytes);
    table->chunk_keys = g_new0(int32_t, table->count / CHUNK_ENTRIES + 1);
}

/* Go's own table knows more than its .debug_frame does. */
static struct cfi_table *open_debug_frame(const struct elf_file *file)
{
    const GElf_Shdr *section = elf_file_section(file, ".debug_frame");
    if (!section || section->sh_flags & SHF_COMPRESSED || elf_file_section(file, ".noptrdata"))
        return NULL;
    struct cfi_table *table = g_new(struct cfi_table, 1);
    *table = (struct cfi_table){.file = file, .debug_section = elf_section_extent(section)};
    build_index(table, 0, table->debug_section.size);
    return table;
}

struct cfi_table *cfi_table_new(const struct elf_file *file)
{
    struct cfi_table *table = g_new0(struct cfi_table, 1);
    table->file = file;
    const GElf_Phdr *header = elf_file_segment(file, PT_GNU_EH_FRAME);
    const GElf_Shdr *section = elf_file_section(file, ".eh_frame");
    if (header && header->p_filesz)
        open_header(table, header);
    else if (section)
        build_index(table, section->sh_addr, section->sh_size);
    table->debug_table = open_debug_frame(file);
    return table;
}

static void free_one(struct cfi_table *table)
{
    if (!table)
        return;
    g_free(table->chunk_keys);
    g_clear_pointer(&table->built_index, g_array_unref);
    elf_window_clear(&table->index_window);
    elf_window_clear(&table->function_window);
    elf_window_clear(&table->common_window);
    g_free(table);
}

void cfi_table_free(struct cfi_table *table)
{
    free_one(table ? table->debug_table : NULL);
    free_one(table);
}

static struct index_entry entry_at(struct cfi_table *table, uint32_t position)
{
    if (table->built_index)
        return g_array_index(table->built_index, struct index_entry, position);
    uint32_t first = position - position % CHUNK_ENTRIES;
    struct index_entry entry = {0};
    const uint8_t *chunk = elf_window_read(&table->index_window, table->file,
                                           table->index_offset + first * sizeof entry,
                                           MIN(CHUNK_ENTRIES, table->count - first) * sizeof entry);
    if (chunk)
        memcpy(&entry, chunk + (position - first) * sizeof entry, sizeof entry);
    return entry;
}

static uint64_t function_at(struct cfi_table *table, uint32_t position)
{
    int32_t unremembered = 0;
    int32_t *key = table->chunk_keys && position % CHUNK_ENTRIES == 0
                       ? &table->chunk_keys[position / CHUNK_ENTRIES]
                       : &unremembered;
    if (!*key)
        *key = entry_at(table, position).function;
    return table->base_address + (uint64_t)(int64_t)*key;
}

static enum unwind_failure find_in_one(struct cfi_table *table, uint64_t address,
                                       struct cfi_function *function)
{
    function->begin = 0;
    function->end = UINT64_MAX;
    if (!table->count)
        return table->damaged ? FAILURE_NULL_UNWIND_TABLE : FAILURE_CHUNK_NOT_FOUND;

    /* Steps of powers of two touch only the first keys of chunks, until one chunk is left. */
    uint32_t position = 0;
    uint64_t next = UINT64_MAX;
    for (uint32_t step = 1U << g_bit_storage(table->count); step; step /= 2) {
        if (position + step >= table->count)
            continue;
        uint64_t candidate = function_at(table, position + step);
        if (candidate <= address)
            position += step;
        else
            next = candidate;
    }
    uint64_t begin = function_at(table, position);
    if (begin > address) {
        function->end = begin;
        return FAILURE_TABLE_NOT_FOUND;
    }

    uint64_t at = table->base_address + (uint64_t)(int64_t)entry_at(table, position).description;
    bool decoded =
        decode_entry(table, read_entry(table, &table->function_window, at), at, function);
    if (!decoded || function->begin != begin) {
        *function = (struct cfi_function){.begin = begin, .end = next};
        return FAILURE_NULL_UNWIND_TABLE;
    }
    function->end = MIN(function->end, next);
    if (address < function->end)
        return FAILURE_NONE;
    *function = (struct cfi_function){.begin = function->end, .end = next};
    return FAILURE_TABLE_NOT_FOUND;
}

enum unwind_failure cfi_table_find(struct cfi_table *table, uint64_t address,
                                   struct cfi_function *function)
{
    enum unwind_failure failure = find_in_one(table, address, function);
    if (!failure || !table->debug_table)
        return failure;
    uint64_t begin = function->begin;
    uint64_t end = function->end;
    if (!find_in_one(table->debug_table, address, function))
        return FAILURE_NONE;
    function->begin = MAX(function->begin, begin);
    function->end = MIN(function->end, end);
    return failure;
}

bool cfi_table_following(struct cfi_table *table, const struct cfi_function *function,
                         struct cfi_function *following)
{
    uint64_t at = function->program_address + cursor_left(&function->program);
    return decode_entry(table, read_entry(table, &table->function_window, at), at, following);
}

static size_t bytes_of_one(const struct cfi_table *table)
{
    size_t index = table->built_index ? table->count * sizeof(struct index_entry)
                                      : table->count / CHUNK_ENTRIES * sizeof *table->chunk_keys;
    return sizeof *table + index + table->index_window.capacity + table->function_window.capacity +
           table->common_window.capacity;
}

size_t cfi_table_bytes(const struct cfi_table *table)
{
    return bytes_of_one(table) + (table->debug_table ? bytes_of_one(table->debug_table) : 0);
}
