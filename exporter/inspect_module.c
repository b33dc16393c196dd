#include "exporter/inspect_module.h"

#include <inttypes.h>
#include <stdio.h>

#include "aggregate/binary/demangle.h"
#include "aggregate/binary/rule_compile.h"
#include "aggregate/native_names.h"
#include "aggregate/runtime/cpython/interpreter_file.h"
#include "exporter/log.h"

#define BLOCK_BYTES (1U << RULE_BLOCK_SHIFT)
#define NOTABLE_PERCENT 1.0

void inspect_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = printable_text(raw);
    puts(text);
}

static const char *kind_of(const struct elf_file *file)
{
    if (!file->segments->len)
        return "not a 64-bit ELF file";
    bool has_loader = elf_file_segment(file, PT_INTERP);
    if (!file->entry || elf_file_dynamic(file, DT_SONAME))
        return "shared library";
    return has_loader ? "dynamically linked program" : "statically linked program";
}

static void print_names(struct binary *binary)
{
    bool has_all = elf_file_section(binary->elf, ".symtab");
    const char *source = has_all ? "symbol table" : "dynamic symbols only";
    if (binary->debug_file)
        source = "separate debug file or MiniDebugInfo";
    inspect_print("  names     %s%s", binary_go(binary) ? "Go's table; " : "", source);
    if (!has_all && !binary->debug_file && !binary_go(binary))
        inspect_print(
            "  to do     Install its debug symbols, or do not strip it: functions that it "
            "does not export have no names.");
}

static void print_runtime(struct binary *binary)
{
    g_autofree struct interpreter_file *python = interpreter_file_read(binary->elf);
    if (python && python->is_supported)
        inspect_print("  runtime   CPython 3.%u", python->layout.minor);
    else if (python)
        inspect_print("  runtime   CPython, of a version or build that is not supported");
    else if (binary_go(binary))
        inspect_print("  runtime   Go");
}

static void print_coverage(const struct code_region *region)
{
    const struct mapping *mapping = region->mapping;
    const GElf_Shdr *text = elf_file_section(region->binary->elf, ".text");
    struct elf_extent code = elf_section_extent(text);
    if (!code.size)
        code = (struct elf_extent){mapping->file_offset, mapping->end - mapping->start};
    uint64_t end = MIN(code.offset + code.size, region->binary->elf->size);
    uint64_t without_rules = 0;
    for (uint64_t at = code.offset; at < end; at += BLOCK_BYTES) {
        struct rule_span spans[BLOCK_BYTES + 1];
        uint64_t until = MIN(at + BLOCK_BYTES, end);
        size_t count = rule_compile(region->binary, at, until, spans, BLOCK_BYTES);
        spans[count].offset = until;
        for (size_t i = 0; i < count; i++)
            if (rule_is_missing(&spans[i].rule))
                without_rules += spans[i + 1].offset - spans[i].offset;
    }
    double percent =
        end > code.offset ? 100.0 * (double)without_rules / (double)(end - code.offset) : 100;
    inspect_print("  unwinding %.1f%% of its code has rules; the rest needs plain instructions or "
                  "frame pointers",
                  100 - percent);
    if (percent >= NOTABLE_PERCENT && without_rules > BLOCK_BYTES)
        inspect_print("  to do     If stacks end here, build it with -fasynchronous-unwind-tables "
                      "or -fno-omit-frame-pointer, and give its assembly .cfi directives.");
}

void inspect_summary(const struct inspected_module *module)
{
    struct binary *binary = module->region.binary;
    native_names_prepare(&module->region, module->memory, module->debug_directories);
    inspect_print("%s", module->region.mapping->file->path);
    inspect_print("  kind      %s", kind_of(binary->elf));
    inspect_print("  build ID  %s",
                  binary->elf->build_id.size ? binary->elf->build_id_hex : "none");
    print_runtime(binary);
    print_names(binary);
    print_coverage(&module->region);
}

static void print_rule(const struct unwind_rule *rule)
{
    static const char *const meanings[] = {
        [RULE_HOST] = "found in user space, from a DWARF expression or from the instructions",
        [RULE_TABLE] = "by rule",
        [RULE_PLT] = "by the rule for PLT stubs",
        [RULE_SWITCH] = "by rule, on another stack",
        [RULE_SIGNAL] = "from the signal context",
        [RULE_GO_GROWTH] = "the goroutine whose stack is growing",
        [RULE_GO_TO_C] = "by rule, on the goroutine's stack",
        [RULE_GO_INJECTED] = "by rule, where a signal interrupted it",
        [RULE_ROOT] = "none: this is a root",
    };
    if (rule_is_missing(rule))
        inspect_print(
            "  caller    from the instructions or by frame pointer; else it fails with %s",
            unwind_failure_name(rule->failure));
    else
        inspect_print("  caller    %s", meanings[rule->kind]);
}

void inspect_address(const struct inspected_module *module, uint64_t address)
{
    struct placed_frame frame = {address, 0, &module->region};
    uint64_t offset = frame_file_offset(&frame);
    struct frame_name name = {0};
    native_frame_name(&frame, module->memory, module->debug_directories, &name);
    inspect_print("%s+0x%" PRIx64, name.module.path, offset);
    for (size_t i = 0; i < name.lines.count; i++) {
        const struct source_line *line = &name.lines.lines[i];
        g_autofree char *place =
            line->file ? g_strdup_printf(" at %s:%u", line->file, line->line) : NULL;
        inspect_print("  %-9s %s%s", i ? "inside" : "function", line->name, place ? place : "");
    }
    source_lines_clear(&name.lines);
    struct rule_span span;
    rule_compile(module->region.binary, offset, offset + 1, &span, 1);
    print_rule(&span.rule);
}

struct symbol_search {
    const struct code_region *region;
    const GRegex *pattern;
    GHashTable *printed; /* the tables overlap */
};

static void print_if_matching(void *context, uint64_t linked_address, const char *symbol)
{
    const struct symbol_search *search = context;
    const struct mapping *mapping = search->region->mapping;
    g_autofree char *demangled = demangle(symbol);
    const char *name = demangled ? demangled : symbol;
    uint64_t offset = 0;
    if (!(g_regex_match(search->pattern, name, 0, NULL) ||
          g_regex_match(search->pattern, symbol, 0, NULL)) ||
        !elf_file_offset_of(search->region->binary->elf, linked_address, &offset) ||
        offset - mapping->file_offset >= mapping->end - mapping->start)
        return;
    char *line =
        g_strdup_printf("0x%" PRIx64 " %s in %s", offset - mapping->file_offset + mapping->start,
                        name, mapping->file->path);
    if (g_hash_table_add(search->printed, line))
        inspect_print("%s", line);
}

unsigned inspect_symbols(const struct inspected_module *module, const GRegex *pattern)
{
    struct binary *binary = module->region.binary;
    native_names_prepare(&module->region, module->memory, module->debug_directories);
    g_autoptr(GHashTable) printed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct symbol_search search = {&module->region, pattern, printed};
    if (binary_go(binary))
        go_table_visit(binary_go(binary), print_if_matching, &search);
    const struct elf_file *files[] = {binary->elf, binary->debug_file};
    for (size_t i = 0; i < G_N_ELEMENTS(files) && files[i]; i++) {
        struct symbol_table *table = symbol_table_new(files[i]);
        symbol_table_visit(table, print_if_matching, &search);
        symbol_table_free(table);
    }
    return g_hash_table_size(printed);
}
