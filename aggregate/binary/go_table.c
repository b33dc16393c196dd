#include "aggregate/binary/go_table.h"

#include "aggregate/binary/cursor.h"
#include "aggregate/binary/machine_code.h"
#include "bpf/failure.h"

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U
#define MAX_SCANNED_BYTES (UINT64_C(64) << 20)
#define MAX_VALUE_TABLE_BYTES (1U << 20)

/* The start of the runtime's moduledata, which alone knows where the text starts from Go 1.26. */
struct module_data {
    uint64_t header;
    struct slice {
        uint64_t address, length, capacity;
    } names, units, files, values, functions, index;
    uint64_t finder, lowest_pc, highest_pc, text;
    uint64_t rest[18];
};

/* The start of the runtime's _func. From 1.20 the first line follows; then four bytes of flags and
 * counts, the offsets of further value tables, and those of the function's data. */
struct function_header {
    uint32_t entry, name, arguments, defer_return;
    uint32_t frame_sizes, files, lines, table_count, unit;
};

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };
enum { TABLE_INLINE_INDEX = 2, DATA_INLINE_TREE = 3 };

struct go_function {
    uint64_t begin, end; /* addresses */
    struct function_header header;
    uint32_t first_line;
    uint8_t flags, data_count;
    uint64_t tables_offset;
};

struct go_table {
    const struct elf_file *file;
    struct module_data module;
    bool is_1_20;
    struct elf_extent names, units, files, values, functions, index, data;
    struct elf_window index_window, value_window;
    struct go_function last;
};

static bool is_module_data(const struct elf_file *file, const struct module_data *module,
                           uint32_t *magic)
{
    uint64_t header_size = module->names.address - module->header;
    struct elf_extent header = {0};
    /* Before its relocation it may read as twice its size. */
    if (header_size >= 64 && header_size <= 256 && module->names.length == module->names.capacity)
        header = elf_file_extent_from(file, module->header);
    return header.size && elf_file_read(file, header.offset, magic, sizeof *magic) &&
           (*magic == MAGIC_1_18 || *magic == MAGIC_1_20);
}

/* Where an older Go is linked by GNU ld on arm64, the file holds each pointer with its addend twice
 * over. Only the relocation has it right. */
static void relocate_module_data(struct go_table *table, uint64_t address)
{
    const struct elf_file *file = table->file;
    struct elf_extent extent = elf_file_extent_from(file, elf_file_dynamic(file, DT_RELA));
    uint64_t size = MIN(MIN(extent.size, elf_file_dynamic(file, DT_RELASZ)), MAX_SCANNED_BYTES);
    Elf64_Rela entry;
    for (uint64_t at = 0; at + sizeof entry <= size; at += sizeof entry) {
        const uint8_t *bytes =
            elf_window_read(&table->index_window, file, extent.offset + at, sizeof entry);
        if (!bytes)
            return;
        memcpy(&entry, bytes, sizeof entry);
        uint64_t place = entry.r_offset - address;
        if (ELF64_R_TYPE(entry.r_info) == R_AARCH64_RELATIVE &&
            place <= sizeof table->module - sizeof entry.r_addend)
            memcpy((uint8_t *)&table->module + place, &entry.r_addend, sizeof entry.r_addend);
    }
}

/* It has no dynamic symbol, and the table itself may have no section; but it points to the table.
 */
static bool find_module_data(struct go_table *table)
{
    const GElf_Shdr *section = elf_file_section(table->file, ".go.module");
    section = section ? section : elf_file_section(table->file, ".noptrdata");
    if (!section)
        return false;
    struct elf_extent extent = elf_section_extent(section);
    uint32_t magic = 0;
    for (uint64_t at = 0; at < MIN(extent.size, MAX_SCANNED_BYTES); at += sizeof(uint64_t)) {
        const uint8_t *bytes = elf_window_read(&table->index_window, table->file,
                                               extent.offset + at, sizeof table->module);
        if (!bytes)
            break;
        memcpy(&table->module, bytes, offsetof(struct module_data, units));
        if (is_module_data(table->file, &table->module, &magic)) {
            memcpy(&table->module, bytes, sizeof table->module);
            relocate_module_data(table, section->sh_addr + at);
            table->is_1_20 = magic == MAGIC_1_20;
            return true;
        }
    }
    return false;
}

static struct elf_extent extent_of(const struct go_table *table, struct slice slice, uint64_t size)
{
    struct elf_extent extent = elf_file_extent_from(table->file, slice.address);
    extent.size = MIN(extent.size, MIN(slice.length, UINT32_MAX) * size);
    return extent;
}

struct go_table *go_table_new(const struct elf_file *file)
{
    struct go_table *table = g_new0(struct go_table, 1);
    table->file = file;
    if (!find_module_data(table)) {
        go_table_free(table);
        return NULL;
    }
    const struct module_data *module = &table->module;
    table->names = extent_of(table, module->names, 1);
    table->units = extent_of(table, module->units, sizeof(uint32_t));
    table->files = extent_of(table, module->files, 1);
    table->values = extent_of(table, module->values, 1);
    table->functions = extent_of(table, module->functions, 1);
    table->index = extent_of(table, module->index, 2 * sizeof(uint32_t));
    table->data = elf_file_extent_from(file, module->rest[table->is_1_20 ? 17 : 15]);
    return table;
}

void go_table_free(struct go_table *table)
{
    if (!table)
        return;
    elf_window_clear(&table->index_window);
    elf_window_clear(&table->value_window);
    g_free(table);
}

static bool read_within(const struct go_table *table, struct elf_extent extent, uint64_t position,
                        void *out, size_t size)
{
    return position < extent.size && size <= extent.size - position &&
           elf_file_read(table->file, extent.offset + position, out, size);
}

static uint32_t word_within(const struct go_table *table, struct elf_extent extent,
                            uint64_t position)
{
    uint32_t word = 0;
    return read_within(table, extent, position, &word, sizeof word) ? word : UINT32_MAX;
}

/* The index has (start, position) for each function, and then the end of the last. */
static bool read_index(struct go_table *table, uint64_t number, uint32_t *words, size_t count)
{
    const uint8_t *bytes =
        elf_window_read(&table->index_window, table->file,
                        table->index.offset + number * 2 * sizeof *words, count * sizeof *words);
    return bytes && memcpy(words, bytes, count * sizeof *words);
}

static bool read_function(struct go_table *table, uint64_t address, struct go_function *function)
{
    uint32_t entry[3] = {0};
    uint64_t low = 0;
    for (uint64_t high = table->index.size / 8 - 1; high - low > 1 && high < UINT32_MAX;) {
        uint64_t middle = low + (high - low) / 2;
        if (!read_index(table, middle, entry, 1))
            return false;
        *(table->module.text + entry[0] <= address ? &low : &high) = middle;
    }
    uint8_t bytes[sizeof function->header + 8];
    if (!read_index(table, low, entry, 3) ||
        !read_within(table, table->functions, entry[1], bytes, sizeof bytes))
        return false;
    memcpy(&function->header, bytes, sizeof function->header);
    struct cursor rest = cursor_over(bytes + sizeof function->header, 8);
    function->first_line = table->is_1_20 ? (uint32_t)cursor_unsigned(&rest, 4) : 0;
    function->flags = rest.at[1];
    function->data_count = rest.at[3];
    function->tables_offset = entry[1] + (uint64_t)(rest.at + 4 - bytes);
    function->begin = table->module.text + entry[0];
    function->end = table->module.text + entry[2];
    return function->header.entry == entry[0];
}

static const struct go_function *find_function(struct go_table *table, uint64_t address)
{
    struct go_function *last = &table->last;
    if (address < table->module.lowest_pc || address >= table->module.highest_pc)
        return NULL;
    if ((address < last->begin || address >= last->end) && !read_function(table, address, last))
        last->end = 0;
    return address >= last->begin && address < last->end ? last : NULL;
}

/* A value table is pairs of varints: the change of the value, zigzag-coded, and for how many units
 * of code it then holds. Returns -1 past its end. */
static int64_t value_at(struct go_table *table, const struct go_function *function,
                        uint32_t position, uint64_t address, uint64_t *until)
{
    enum { PAIR_BYTES = 10 };
    int64_t value = -1;
    uint64_t pc = function->begin;
    uint64_t end = MIN(table->values.size, (uint64_t)position + MAX_VALUE_TABLE_BYTES);
    *until = function->end;
    for (uint64_t at = position; position && at < end;) {
        const uint8_t *bytes = elf_window_read(&table->value_window, table->file,
                                               table->values.offset + at, PAIR_BYTES);
        struct cursor pair = cursor_over(bytes, bytes ? PAIR_BYTES : 0);
        uint32_t change = (uint32_t)cursor_uleb128(&pair);
        if (!change && at > position)
            break;
        value += change & 1 ? ~(int64_t)(change >> 1) : (int64_t)(change >> 1);
        pc += (uint32_t)cursor_uleb128(&pair) * (uint64_t)ARCH_INSTRUCTION_ALIGNMENT;
        if (pair.failed)
            break;
        if (address < pc) {
            *until = MIN(pc, function->end);
            return value;
        }
        at += PAIR_BYTES - cursor_left(&pair);
    }
    return -1;
}

static bool is_entry_stub(const char *name)
{
    return g_str_has_prefix(name, "_rt0_") && !strstr(name, "_lib");
}

/* On the system stack that mcall switches to, the goroutine is no caller: it may be running
 * elsewhere already. Most others that switch keep a frame pointer into the old stack. */
static enum rule_kind kind_of_function(const char *name, uint8_t flags, bool has_frame)
{
    static const char *const injected[] = {"runtime.asyncPreempt", "runtime.sigpanic", NULL};
    static const char *const frameless[] = {"runtime.systemstack", "runtime.asmcgocall", NULL};
    if (flags & FLAG_TOP_FRAME || is_entry_stub(name) || g_str_equal(name, "runtime.mcall"))
        return RULE_ROOT;
    if (ARCH_HAS_LINK_REGISTER && g_strv_contains(injected, name))
        return RULE_GO_INJECTED;
    if (ARCH_HAS_LINK_REGISTER && g_str_equal(name, "crosscall2")) /* it has a frame as in C */
        return RULE_HOST;
    if (!(flags & FLAG_WRITES_SP))
        return RULE_TABLE;
    if (g_str_equal(name, "runtime.morestack"))
        return RULE_GO_GROWTH;
    if (ARCH_HAS_LINK_REGISTER && has_frame && g_str_equal(name, "runtime.asmcgocall"))
        return RULE_GO_TO_C;
    return has_frame || (!ARCH_HAS_LINK_REGISTER && g_strv_contains(frameless, name)) ? RULE_SWITCH
                                                                                      : RULE_TABLE;
}

/* How far the prologue moves the stack pointer. Assembly may move it further. */
static int32_t prologue_bytes(struct go_table *table, const struct go_function *function)
{
    int64_t size = 0;
    for (uint64_t at = function->begin, tries = 0; !size && at < function->end && tries < 4;
         tries++)
        size = value_at(table, function, function->header.frame_sizes, at, &at);
    return (int32_t)CLAMP(size, 0, INT32_MAX);
}

/* The frame pointer points to the saved one, which the return address follows. With a link register
 * that is at the bottom of the prologue's frame, else above it. */
static struct unwind_rule rule_of_frame(enum rule_kind kind, int32_t size, int32_t prologue_size)
{
    struct unwind_rule rule = rule_of_bare_frame(size);
    rule.kind = (uint8_t)kind;
    if (!size && kind != RULE_SWITCH)
        return rule;
    int32_t record = ARCH_HAS_LINK_REGISTER ? -MIN(size, prologue_size) - 8 : -16;
    rule.fp_place = FP_AT_CFA;
    rule.fp_offset = (arch_slot_offset)record;
    rule.ra_register = RULE_RA_IN_MEMORY;
    rule.ra_offset = (arch_slot_offset)(record + 8);
    if (kind == RULE_SWITCH) {
        rule.cfa_register = ARCH_FP;
        rule.cfa_offset = -record;
    }
    return rule;
}

bool go_table_rule(struct go_table *table, uint64_t address, uint64_t *until,
                   struct unwind_rule *rule)
{
    const struct go_function *function = table ? find_function(table, address) : NULL;
    if (!function)
        return false;
    int64_t size = value_at(table, function, function->header.frame_sizes, address, until);
    g_autofree char *found = elf_file_string(table->file, table->names, function->header.name);
    const char *name = found ? found : "";
    enum rule_kind kind = kind_of_function(name, function->flags, size > 0);
    if (kind == RULE_ROOT || kind == RULE_GO_GROWTH)
        *rule = (struct unwind_rule){.kind = (uint8_t)kind};
    else if (kind == RULE_HOST || size < 0 || size > INT32_MAX / 2) /* C, laid among Go's code */
        *rule = (struct unwind_rule){.kind = RULE_HOST, .failure = FAILURE_TABLE_NOT_FOUND};
    else
        *rule = rule_of_frame(kind, (int32_t)size,
                              ARCH_HAS_LINK_REGISTER ? prologue_bytes(table, function) : 0);
    return true;
}

uint64_t go_table_start_after(const struct go_table *table, uint64_t address)
{
    return table && table->module.lowest_pc > address ? table->module.lowest_pc : UINT64_MAX;
}

static struct source_line line_at(struct go_table *table, const struct go_function *function,
                                  uint64_t address, uint32_t name, uint32_t first_line)
{
    uint64_t until = 0;
    int64_t line = value_at(table, function, function->header.lines, address, &until);
    int64_t file = value_at(table, function, function->header.files, address, &until);
    uint32_t file_name =
        file < 0 ? UINT32_MAX
                 : word_within(table, table->units, (function->header.unit + (uint64_t)file) * 4);
    char *text = elf_file_string(table->file, table->names, name);
    return (struct source_line){
        .name = text ? text : g_strdup(""),
        .file = elf_file_string(table->file, table->files, file_name),
        .line = line > 0 && line <= INT32_MAX ? (uint32_t)line : 0,
        .first_line = first_line,
    };
}

struct inlined_call {
    uint32_t name, first_line;
    uint64_t call_address; /* an instruction that has the line of the call */
};

static bool find_inlined_call(struct go_table *table, const struct go_function *function,
                              uint64_t address, struct inlined_call *call)
{
    if (function->header.table_count <= TABLE_INLINE_INDEX ||
        function->data_count <= DATA_INLINE_TREE)
        return false;
    uint64_t offsets = function->tables_offset;
    uint64_t until = 0;
    uint32_t indexes =
        word_within(table, table->functions, offsets + UINT64_C(4) * TABLE_INLINE_INDEX);
    uint32_t tree =
        word_within(table, table->functions,
                    offsets + 4 * (function->header.table_count + (uint64_t)DATA_INLINE_TREE));
    int64_t index = value_at(table, function, indexes, address, &until);
    uint32_t words[5];
    size_t size = table->is_1_20 ? 16 : 20;
    if (index < 0 || !read_within(table, table->data, tree + (uint64_t)index * size, words, size))
        return false;
    *call = table->is_1_20 ? (struct inlined_call){words[1], words[3], function->begin + words[2]}
                           : (struct inlined_call){words[3], 0, function->begin + words[4]};
    /* A later Go may move the field that leads here: then this is not the start of a name. */
    char before = 0;
    return call->call_address < function->end &&
           (!call->name ||
            (read_within(table, table->names, call->name - 1, &before, 1) && !before));
}

void go_table_lines(struct go_table *table, uint64_t address, struct source_lines *lines)
{
    const struct go_function *function = table ? find_function(table, address) : NULL;
    if (!function)
        return;
    struct inlined_call call;
    for (;
         lines->count + 1 < MAX_INLINE_DEPTH && find_inlined_call(table, function, address, &call);
         address = call.call_address)
        source_lines_add(lines, line_at(table, function, address, call.name, call.first_line));
    source_lines_add(
        lines, line_at(table, function, address, function->header.name, function->first_line));
    for (size_t i = 0; i < lines->count; i++)
        if (!*lines->lines[i].name)
            source_lines_clear(lines);
}

void go_table_visit(struct go_table *table, symbol_fn *visit, void *context)
{
    for (const struct go_function *function = find_function(table, table->module.lowest_pc);
         function; function = find_function(table, function->end)) {
        g_autofree char *name = elf_file_string(table->file, table->names, function->header.name);
        if (name)
            visit(context, function->begin, name);
    }
}
