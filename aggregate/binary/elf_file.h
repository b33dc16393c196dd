/* An open ELF file: its layout, read once through libelf, and checked reads of the rest.
 *
 * The file is never mapped, so truncating it causes a failed read and no SIGBUS, and big tables
 * are read in pieces. An "address" here is the one that the file was linked for; an "offset" is a
 * position in the file. Once opened it is immutable, and any thread may read through it. */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

#define MAX_BUILD_ID_BYTES 64

struct elf_extent {
    uint64_t offset, size; /* size 0: absent */
};

struct elf_section {
    char *name;
    GElf_Shdr header;
};

struct elf_file {
    int fd;
    uint64_t size;
    uint64_t entry;   /* of a program or loader; 0 for a library */
    GArray *segments; /* of GElf_Phdr */
    GArray *sections; /* of struct elf_section; may be empty */
    GArray *dynamic;  /* of GElf_Dyn; may be empty */
    struct elf_extent build_id;
    char build_id_hex[2 * MAX_BUILD_ID_BYTES + 1];
};

/* Takes over `fd`. A file that is no 64-bit ELF of this machine opens too, with no segments:
 * programs do run code from plain files. */
struct elf_file *elf_file_open(int fd);
void elf_file_free(struct elf_file *file);

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size);

/* NULL if the extent is unreadable or larger than `limit`. A NUL follows the bytes. */
void *elf_file_read_all(const struct elf_file *file, struct elf_extent extent, size_t limit);

/* An entry of a string table, cut at 4,096 bytes, or NULL. The caller frees it. */
char *elf_file_string(const struct elf_file *file, struct elf_extent table, uint64_t index);

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* What is in the file from `address` to the end of its segment. */
struct elf_extent elf_file_extent_from(const struct elf_file *file, uint64_t address);

/* The executable segment that holds `offset`, or NULL. */
const GElf_Phdr *elf_file_code_segment(const struct elf_file *file, uint64_t offset);
bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t *address);

const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
const GElf_Shdr *elf_file_section(const struct elf_file *file, const char *name);

/* The executable section that holds `address`, or NULL. */
const struct elf_section *elf_file_section_at(const struct elf_file *file, uint64_t address);

static inline bool elf_section_is_plt(const struct elf_section *section)
{
    return g_str_has_prefix(section->name, ".plt") || g_str_equal(section->name, ".iplt");
}

/* The value of a DT_* entry, or 0. */
uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag);

/* Where in a run of notes the GNU build ID is. `hex` gets it, and is sized like build_id_hex. */
struct elf_extent elf_notes_build_id(const void *bytes, size_t size, uint64_t alignment, char *hex);

static inline struct elf_extent elf_section_extent(const GElf_Shdr *section)
{
    if (!section || section->sh_type == SHT_NOBITS)
        return (struct elf_extent){0};
    return (struct elf_extent){section->sh_offset, section->sh_size};
}

/* A buffered piece of a file, for many small reads that lie near each other. */
struct elf_window {
    uint8_t *bytes;
    size_t capacity;
    struct elf_extent held;
};

/* Returns the bytes, valid until the window's next use, or NULL. */
const uint8_t *elf_window_read(struct elf_window *window, const struct elf_file *file,
                               uint64_t offset, size_t size);
void elf_window_clear(struct elf_window *window);
