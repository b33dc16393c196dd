#include "aggregate/binary/plt_names.h"

#include "aggregate/binary/dynamic_symbols.h"
#include "aggregate/binary/machine_code.h"

#define MAX_RELOCATIONS (UINT64_C(1) << 18)

static bool find_relocation(const struct elf_file *file, const char *section, uint64_t first,
                            uint64_t slot, Elf64_Rela *found)
{
    struct elf_extent table = elf_section_extent(elf_file_section(file, section));
    struct elf_window window = {0};
    bool is_found = false;
    for (uint64_t i = first; !is_found && i < table.size / sizeof *found; i++) {
        const uint8_t *bytes =
            elf_window_read(&window, file, table.offset + i * sizeof *found, sizeof *found);
        if (!bytes || i - first == MAX_RELOCATIONS)
            break;
        memcpy(found, bytes, sizeof *found);
        is_found = found->r_offset == slot;
    }
    elf_window_clear(&window);
    return is_found;
}

struct plt_target plt_target_at(const struct elf_file *file, uint64_t address)
{
    struct plt_target target = {0};
    const struct elf_section *section = elf_file_section_at(file, address);
    uint64_t slot = section && elf_section_is_plt(section)
                        ? machine_code_plt_slot(file, section, address, &target.stub)
                        : 0;
    Elf64_Rela relocation;
    if (!slot || !(find_relocation(file, ".rela.plt", 0, slot, &relocation) ||
                   find_relocation(file, ".rela.dyn", elf_file_dynamic(file, DT_RELACOUNT), slot,
                                   &relocation)))
        return target;
    if (ELF64_R_SYM(relocation.r_info))
        target.symbol = dynamic_symbols_name(file, (uint32_t)ELF64_R_SYM(relocation.r_info));
    else
        target.resolver = (uint64_t)relocation.r_addend;
    return target;
}
