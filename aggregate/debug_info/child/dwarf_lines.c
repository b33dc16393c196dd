#include "aggregate/debug_info/child/dwarf_lines.h"

#include <dwarf.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "aggregate/debug_info/child/range_index.h"

#define NONE UINT32_MAX
#define MAX_NESTING 1000
#define UNITS_PER_RELEASE 256

/* A function's code, or that of a call inlined into it. */
struct scope {
    Dwarf_Die die;
    uint32_t caller, depth;
};

/* libdw's own search does not give inlined callers, so a unit is walked once when first needed. */
struct unit {
    Dwarf_Die die;
    GArray *scopes, *scope_ranges;
};

struct dwarf_lines {
    Dwarf *handle;
    GArray *units, *unit_ranges;
};

void dwarf_lines_release_pages(const struct dwarf_lines *dwarf)
{
    size_t size = 0;
    char *image = elf_rawfile(dwarf_getelf(dwarf->handle), &size);
    madvise(image, size, MADV_DONTNEED);
}

/* clang writes no .debug_aranges, so each unit is asked for its ranges. */
static void index_units(struct dwarf_lines *dwarf)
{
    struct unit unit = {0};
    for (Dwarf_CU *at = NULL;
         !dwarf_get_units(dwarf->handle, at, &at, NULL, NULL, &unit.die, NULL);) {
        if (!range_index_add(dwarf->unit_ranges, &unit.die, dwarf->units->len, 0))
            continue;
        if (g_array_append_val(dwarf->units, unit)->len % UNITS_PER_RELEASE == 0)
            dwarf_lines_release_pages(dwarf);
    }
    range_index_sort(dwarf->unit_ranges);
}

struct dwarf_lines *dwarf_lines_open(int fd, int shared_fd)
{
    Dwarf *handle = dwarf_begin(fd, DWARF_C_READ);
    /* libdw passes over a section that it has no memory to inflate. */
    if (!handle || dwarf_get_units(handle, NULL, &(Dwarf_CU *){NULL}, NULL, NULL, NULL, NULL))
        return NULL;
    if (shared_fd >= 0)
        dwarf_setalt(handle, dwarf_begin(shared_fd, DWARF_C_READ));
    struct dwarf_lines *dwarf = g_new(struct dwarf_lines, 1);
    *dwarf = (struct dwarf_lines){handle, g_array_new(false, false, sizeof(struct unit)),
                                  range_index_new()};
    index_units(dwarf);
    return dwarf;
}

static struct scope *scope_at(const struct unit *unit, uint32_t index)
{
    return &g_array_index(unit->scopes, struct scope, index);
}

/* Returns the scope that the DIE's children are in. A function that the linker discarded is none,
 * and neither are the calls inlined into it, whose addresses then mean nothing. */
static uint32_t add_scope(struct unit *unit, Dwarf_Die *die, uint32_t enclosing)
{
    int tag = dwarf_tag(die);
    bool is_inlined = tag == DW_TAG_inlined_subroutine && enclosing != NONE;
    if (!is_inlined && tag != DW_TAG_subprogram)
        return enclosing;
    struct scope scope = {*die, is_inlined ? enclosing : NONE,
                          is_inlined ? scope_at(unit, enclosing)->depth + 1 : 0};
    if (!range_index_add(unit->scope_ranges, die, unit->scopes->len, scope.depth) && !is_inlined)
        return NONE;
    return g_array_append_val(unit->scopes, scope)->len - 1;
}

static void add_children(struct unit *unit, Dwarf_Die *parent, uint32_t enclosing, unsigned nesting)
{
    Dwarf_Die die;
    if (nesting == MAX_NESTING || dwarf_child(parent, &die))
        return;
    do
        add_children(unit, &die, add_scope(unit, &die, enclosing), nesting + 1);
    while (!dwarf_siblingof(&die, &die));
}

static struct unit *find_unit(struct dwarf_lines *dwarf, uint64_t address)
{
    uint32_t index = range_index_find(dwarf->unit_ranges, address);
    struct unit *unit = index == NONE ? NULL : &g_array_index(dwarf->units, struct unit, index);
    if (unit && !unit->scopes) {
        unit->scopes = g_array_new(false, false, sizeof(struct scope));
        unit->scope_ranges = range_index_new();
        add_children(unit, &unit->die, NONE, 0);
        range_index_sort(unit->scope_ranges);
        dwarf_lines_release_pages(dwarf);
    }
    return unit;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint32_t number_of(Dwarf_Die *die, unsigned name, uint32_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ? otherwise
                                                                                 : (uint32_t)number;
}

static char *name_of(Dwarf_Die *die)
{
    static const unsigned attributes[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *name = NULL;
    for (size_t i = 0; !name && i < G_N_ELEMENTS(attributes); i++)
        name = text_of(die, attributes[i]);
    return g_strdup(name);
}

static char *full_path(struct unit *unit, const char *file)
{
    const char *directory = text_of(&unit->die, DW_AT_comp_dir);
    if (!file || !directory || g_path_is_absolute(file) || g_str_has_prefix(file, directory))
        return g_strdup(file);
    return g_build_filename(directory, file, NULL);
}

static struct source_line place_of_code(struct unit *unit, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int number = 0;
    dwarf_lineno(row, &number);
    return (struct source_line){.file = full_path(unit, dwarf_linesrc(row, NULL, NULL)),
                                .line = (uint32_t)number};
}

static struct source_line place_of_call(struct unit *unit, Dwarf_Die *call)
{
    Dwarf_Files *files = NULL;
    dwarf_getsrcfiles(&unit->die, &files, NULL);
    const char *file = dwarf_filesrc(files, number_of(call, DW_AT_call_file, NONE), NULL, NULL);
    return (struct source_line){.file = full_path(unit, file),
                                .line = number_of(call, DW_AT_call_line, 0)};
}

static void forget(struct source_line line)
{
    g_free(line.system_name);
    g_free(line.file);
}

void dwarf_lines_find(struct dwarf_lines *dwarf, uint64_t address, struct source_lines *lines)
{
    struct unit *unit = find_unit(dwarf, address);
    if (!unit)
        return;
    struct source_line line = place_of_code(unit, address);
    for (uint32_t index = range_index_find(unit->scope_ranges, address); index != NONE;) {
        struct scope *scope = scope_at(unit, index);
        line.system_name = name_of(&scope->die);
        line.first_line = number_of(&scope->die, DW_AT_decl_line, 0);
        index = scope->caller;
        if (index == NONE)
            break;
        if (lines->count < MAX_INLINE_DEPTH - 1)
            source_lines_add(lines, line);
        else /* a chain that is too long loses its middle */
            forget(line);
        line = place_of_call(unit, &scope->die);
    }
    source_lines_add(lines, line);
}
