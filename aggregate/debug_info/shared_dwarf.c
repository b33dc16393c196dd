#include "aggregate/debug_info/shared_dwarf.h"

bool shared_dwarf_read(const struct elf_file *file, struct shared_dwarf *shared)
{
    struct elf_extent extent = elf_section_extent(elf_file_section(file, ".gnu_debugaltlink"));
    g_autofree uint8_t *link = elf_file_read_all(file, extent, sizeof shared->path - 1);
    size_t id_start = link ? strlen((char *)link) + 1 : SIZE_MAX;
    if (id_start >= extent.size || extent.size - id_start > MAX_BUILD_ID_BYTES)
        return false;
    memcpy(shared->path, link, id_start);
    for (size_t i = id_start; i < extent.size; i++)
        g_snprintf(shared->build_id_hex + 2 * (i - id_start), 3, "%02x", link[i]);
    return true;
}
