#include "aggregate/binary/elf_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "aggregate/binary/cursor.h"

/* Linkers stay far below these; a file that does not is read as plain bytes. */
#define MAX_SEGMENTS 256
#define MAX_SECTIONS 16384
#define MAX_TABLE_BYTES ((size_t)1 << 20)
#define MAX_SECTION_NAME_BYTES 63

#define MAX_STRING_BYTES 4096
#define WINDOW_BYTES 4096

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size)
{
    return offset <= file->size && size <= file->size - offset &&
           pread(file->fd, out, size, (off_t)offset) == (ssize_t)size;
}

void *elf_file_read_all(const struct elf_file *file, struct elf_extent extent, size_t limit)
{
    if (extent.size > MIN(limit, file->size))
        return NULL;
    g_autofree char *bytes = g_malloc(extent.size + 1);
    bytes[extent.size] = 0;
    return elf_file_read(file, extent.offset, bytes, extent.size) ? g_steal_pointer(&bytes) : NULL;
}

struct elf_extent elf_notes_build_id(const void *bytes, size_t size, uint64_t alignment, char *hex)
{
    struct cursor notes = cursor_over(bytes, size);
    uint64_t mask = alignment == 8 ? 7 : 3;
    while (cursor_left(&notes)) {
        uint64_t name_size = cursor_unsigned(&notes, 4);
        uint64_t value_size = cursor_unsigned(&notes, 4);
        uint64_t type = cursor_unsigned(&notes, 4);
        struct cursor name = cursor_take(&notes, name_size);
        cursor_take(&notes, (cursor_left(&notes) - size) & mask);
        struct elf_extent extent = {size - cursor_left(&notes), value_size};
        struct cursor value = cursor_take(&notes, value_size);
        if (!notes.failed && type == NT_GNU_BUILD_ID && value_size <= MAX_BUILD_ID_BYTES &&
            g_str_equal(cursor_string(&name), "GNU")) {
            for (size_t i = 0; i < value_size; i++)
                g_snprintf(hex + 2 * i, 3, "%02x", value.at[i]);
            return extent;
        }
        cursor_take(&notes, (cursor_left(&notes) - size) & mask);
    }
    return (struct elf_extent){0};
}

static void find_build_id(struct elf_file *file, struct elf_extent extent, uint64_t alignment)
{
    g_autofree uint8_t *notes = elf_file_read_all(file, extent, MAX_TABLE_BYTES);
    if (!notes)
        return;
    file->build_id = elf_notes_build_id(notes, extent.size, alignment, file->build_id_hex);
    file->build_id.offset += extent.offset;
}

static void read_dynamic(struct elf_file *file, struct elf_extent extent)
{
    g_autofree GElf_Dyn *entries = elf_file_read_all(file, extent, MAX_TABLE_BYTES);
    for (size_t i = 0; entries && i < extent.size / sizeof *entries && entries[i].d_tag; i++)
        g_array_append_val(file->dynamic, entries[i]);
}

static void read_segments(struct elf_file *file, Elf *elf, int count)
{
    GElf_Phdr segment;
    for (int i = 0; i < count && gelf_getphdr(elf, i, &segment); i++) {
        g_array_append_val(file->segments, segment);
        struct elf_extent extent = {segment.p_offset, segment.p_filesz};
        if (segment.p_type == PT_NOTE && !file->build_id.size)
            find_build_id(file, extent, segment.p_align);
        if (segment.p_type == PT_DYNAMIC && !file->dynamic->len)
            read_dynamic(file, extent);
    }
}

static void read_sections(struct elf_file *file, Elf *elf, size_t names_index)
{
    GElf_Shdr names_header;
    if (!gelf_getshdr(elf_getscn(elf, names_index), &names_header))
        return;
    struct elf_extent extent = elf_section_extent(&names_header);
    g_autofree char *names = elf_file_read_all(file, extent, MAX_TABLE_BYTES);
    struct elf_section section;
    for (size_t i = 0; names && gelf_getshdr(elf_getscn(elf, i), &section.header); i++) {
        const char *name = names + MIN(section.header.sh_name, extent.size);
        section.name = g_strndup(name, strnlen(name, MAX_SECTION_NAME_BYTES));
        g_array_append_val(file->sections, section);
    }
}

/* libelf allocates for every section that the header claims, so the claim is checked first. */
static bool header_is_usable(const Elf64_Ehdr *header)
{
    return !memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_phnum <= MAX_SEGMENTS &&
           header->e_shnum <= MAX_SECTIONS && (header->e_shnum || !header->e_shoff);
}

static void clear_section(void *section)
{
    g_free(((struct elf_section *)section)->name);
}

struct elf_file *elf_file_open(int fd)
{
    struct elf_file *file = g_new0(struct elf_file, 1);
    file->fd = fd;
    file->segments = g_array_new(false, false, sizeof(GElf_Phdr));
    file->sections = g_array_new(false, false, sizeof(struct elf_section));
    g_array_set_clear_func(file->sections, clear_section);
    file->dynamic = g_array_new(false, false, sizeof(GElf_Dyn));

    struct stat status;
    file->size = fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
    Elf64_Ehdr header;
    if (elf_file_read(file, 0, &header, sizeof header) && header_is_usable(&header)) {
        elf_version(EV_CURRENT);
        Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
        read_segments(file, elf, header.e_phnum);
        read_sections(file, elf, header.e_shstrndx);
        elf_end(elf);
        if (elf_file_segment(file, PT_INTERP) || !elf_file_dynamic(file, DT_NEEDED))
            file->entry = header.e_entry;
    }
    return file;
}

void elf_file_free(struct elf_file *file)
{
    if (!file)
        return;
    close(file->fd);
    g_array_unref(file->segments);
    g_array_unref(file->sections);
    g_array_unref(file->dynamic);
    g_free(file);
}

char *elf_file_string(const struct elf_file *file, struct elf_extent table, uint64_t index)
{
    for (size_t limit = 256; index < table.size && limit <= MAX_STRING_BYTES; limit *= 16) {
        struct elf_extent extent = {table.offset + index, MIN(limit, table.size - index)};
        g_autofree char *text = elf_file_read_all(file, extent, limit);
        if (text && (strlen(text) < extent.size || limit == MAX_STRING_BYTES))
            return g_steal_pointer(&text);
    }
    return NULL;
}

struct elf_extent elf_file_extent_from(const struct elf_file *file, uint64_t address)
{
    for (unsigned i = 0; i < file->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
        uint64_t into = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && into < segment->p_filesz)
            return (struct elf_extent){segment->p_offset + into, segment->p_filesz - into};
    }
    return (struct elf_extent){0};
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    struct elf_extent extent = elf_file_extent_from(file, address);
    if (extent.size)
        *offset = extent.offset;
    return extent.size;
}

static const GElf_Phdr *segment_at(const struct elf_file *file, uint64_t offset, uint32_t flags)
{
    for (unsigned i = 0; i < file->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
        if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
            offset - segment->p_offset < segment->p_filesz)
            return segment;
    }
    return NULL;
}

static bool address_in(const GElf_Phdr *segment, uint64_t offset, uint64_t *address)
{
    if (segment)
        *address = offset - segment->p_offset + segment->p_vaddr;
    return segment;
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    return address_in(segment_at(file, offset, 0), offset, address);
}

const GElf_Phdr *elf_file_code_segment(const struct elf_file *file, uint64_t offset)
{
    return segment_at(file, offset, PF_X);
}

bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    return address_in(elf_file_code_segment(file, offset), offset, address);
}

const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
    for (unsigned i = 0; i < file->segments->len; i++)
        if (g_array_index(file->segments, GElf_Phdr, i).p_type == type)
            return &g_array_index(file->segments, GElf_Phdr, i);
    return NULL;
}

const GElf_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
    for (unsigned i = 0; i < file->sections->len; i++) {
        const struct elf_section *section = &g_array_index(file->sections, struct elf_section, i);
        if (g_str_equal(section->name, name))
            return &section->header;
    }
    return NULL;
}

const struct elf_section *elf_file_section_at(const struct elf_file *file, uint64_t address)
{
    for (unsigned i = 0; i < file->sections->len; i++) {
        const struct elf_section *section = &g_array_index(file->sections, struct elf_section, i);
        if (section->header.sh_flags & SHF_EXECINSTR &&
            address - section->header.sh_addr < section->header.sh_size)
            return section;
    }
    return NULL;
}

uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag)
{
    for (unsigned i = 0; i < file->dynamic->len; i++)
        if (g_array_index(file->dynamic, GElf_Dyn, i).d_tag == tag)
            return g_array_index(file->dynamic, GElf_Dyn, i).d_un.d_val;
    return 0;
}

const uint8_t *elf_window_read(struct elf_window *window, const struct elf_file *file,
                               uint64_t offset, size_t size)
{
    uint64_t into = offset - window->held.offset;
    if (into < window->held.size && size <= window->held.size - into)
        return window->bytes + into;
    if (offset >= file->size || size > file->size - offset)
        return NULL;

    /* Some of what comes before is read too: searches move in both directions. */
    uint64_t begin = offset - MIN(offset, WINDOW_BYTES / 4);
    size_t capacity = MAX(offset - begin + size, WINDOW_BYTES);
    if (capacity != window->capacity)
        window->bytes = g_realloc(window->bytes, window->capacity = capacity);
    window->held = (struct elf_extent){begin, MIN(capacity, file->size - begin)};
    if (elf_file_read(file, begin, window->bytes, window->held.size))
        return window->bytes + (offset - begin);
    window->held.size = 0;
    return NULL;
}

void elf_window_clear(struct elf_window *window)
{
    g_free(window->bytes);
    *window = (struct elf_window){0};
}
