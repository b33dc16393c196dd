#include "aggregate/runtime/cpython/interpreter_file.h"

#include "aggregate/binary/cfi_table.h"
#include "aggregate/binary/dynamic_symbols.h"

#define OLDEST_MINOR 7
#define FIRST_MINOR_WITH_OFFSETS 13
#define MAX_OFFSET_WORDS 128

/* Each version as its changes from the one before. */
static struct python_layout layout_from_table(unsigned minor)
{
    /* clang-format off */
    struct python_layout l = {
        .minor = (uint16_t)minor, .runtime_interpreters = 24, .interpreter_threads = 8,
        .thread_next = 8, .thread_interpreter = 16, .thread_id = 176, .thread_frame = 24,
        .frame_previous = 24, .frame_code = 32, .frame_instruction = 104, .frame_locals = 360,
        .object_type = 8,
        .code_name = 104, .code_file = 96, .code_lines = 112, .code_first_line = 36,
        .code_argument_count = 16, .code_local_count = 24, .code_local_names = 64,
        .code_cell_names = 80, .code_cell_arguments = 88,
        .bytes_size = 16, .bytes_data = 32,
        .text_length = 16, .text_kind_shift = 2, .text_ascii_data = 48, .text_compact_data = 72,
    };
    if (minor >= 8) {
        l.runtime_interpreters = 32;
        l.code_name = 112, l.code_file = 104, l.code_lines = 120, l.code_first_line = 40;
        l.code_local_count = 28, l.code_local_names = 72;
        l.code_cell_names = 88, l.code_cell_arguments = 96;
    }
    if (minor >= 10) {
        l.thread_cframe = 48, l.cframe_previous = 8;
        l.frame_instruction = 96, l.frame_locals = 352;
    }
    if (minor >= 11) {
        l.runtime_interpreters = 40, l.interpreter_threads = 16;
        l.thread_id = 152, l.thread_frame = 0, l.thread_cframe = 56;
        l.cframe_frame = 8, l.cframe_previous = 16;
        l.frame_previous = 48, l.frame_instruction = 56, l.frame_entry = 68, l.frame_locals = 0;
        l.code_name = 128, l.code_file = 112, l.code_lines = 136, l.code_first_line = 72;
        l.code_bytecode = 184;
        l.code_argument_count = l.code_local_count = l.code_local_names = 0;
        l.code_cell_names = l.code_cell_arguments = 0;
    }
    if (minor >= 12) {
        l.interpreter_threads = 72, l.thread_id = 136;
        l.cframe_frame = 0, l.cframe_previous = 8;
        l.frame_previous = 8, l.frame_code = 0, l.frame_entry = 70;
        l.code_first_line = 68, l.code_serial = 92, l.code_bytecode = 192;
        l.text_ascii_data = 40, l.text_compact_data = 56;
    }
    /* clang-format on */
    return l;
}

/* _Py_DebugOffsets is words in groups, one for each structure. Versions add words and groups, so
 * this says where the groups start. */
static const struct group_starts {
    uint8_t thread, thread_id, frame, code, object, bytes, text;
} group_starts[] = {
    {19, 24, 28, 34, 44, 64, 67}, /* 3.13 */
    {22, 27, 31, 39, 50, 74, 77}, /* 3.14 */
    {22, 30, 39, 47, 58, 86, 89}, /* 3.15 */
};

static bool read_debug_offsets(const struct elf_file *file, const GElf_Sym *runtime,
                               struct python_layout *layout)
{
    enum { COOKIE, VERSION, FREE_THREADED, RELEASE_CANDIDATE = 0xc };
    uint64_t raw[MAX_OFFSET_WORDS];
    uint16_t words[MAX_OFFSET_WORDS];
    uint64_t offset = 0;
    if (!elf_file_offset_of(file, runtime->st_value, &offset) ||
        !elf_file_read(file, offset, raw, sizeof raw) || memcmp(&raw[COOKIE], "xdebugpy", 8) != 0)
        return false;
    uint16_t minor = raw[VERSION] >> 16 & 0xff;
    size_t row = (size_t)minor - FIRST_MINOR_WITH_OFFSETS;
    /* Before its first release candidate, a version still moves the groups. */
    if (row >= G_N_ELEMENTS(group_starts) || (raw[VERSION] >> 4 & 0xf) < RELEASE_CANDIDATE)
        return false;
    for (size_t i = 0; i < MAX_OFFSET_WORDS; i++)
        words[i] = (uint16_t)raw[i];

    const struct group_starts *at = &group_starts[row];
    bool has_copies = raw[FREE_THREADED] && minor >= 14;
    *layout = (struct python_layout){
        .minor = minor,
        .runtime_interpreters = words[5],
        .interpreter_next = words[8],
        .interpreter_threads = words[9],
        .thread_next = words[at->thread + 2],
        .thread_interpreter = words[at->thread + 3],
        .thread_frame = words[at->thread + 4],
        .thread_id = words[at->thread_id],
        .frame_previous = words[at->frame + 1],
        .frame_code = words[at->frame + 2],
        .frame_instruction = words[at->frame + 3],
        .frame_entry = words[at->frame + 5],
        .frame_copy = has_copies ? words[at->frame + 7] : 0,
        .object_type = words[at->object + 1],
        .code_file = words[at->code + 1],
        .code_name = words[at->code + 3],
        .code_lines = words[at->code + 4],
        .code_first_line = words[at->code + 5],
        .code_serial = (uint16_t)(words[at->code + 7] - 4), /* just before co_localsplusnames */
        .code_bytecode = words[at->code + 9],
        .code_copies = has_copies ? words[at->code + 10] : 0,
        .bytes_size = words[at->bytes + 1],
        .bytes_data = words[at->bytes + 2],
        .text_length = words[at->text + 2],
        .text_kind_shift = has_copies ? 8 : 2, /* there `interned` has a byte of its own */
        .text_ascii_data = words[at->text + 3],
        .text_compact_data = (uint16_t)(words[at->text + 3] + 16),
    };
    return true;
}

static bool exports(const struct elf_file *file, const char *name)
{
    GElf_Sym symbol;
    return dynamic_symbols_find(file, name, &symbol);
}

/* Py_Version came with 3.11. Each version before it is known by a function that it introduced. */
static unsigned minor_version(const struct elf_file *file)
{
    static const char *const introduced[] = {"PyContext_New", "PyConfig_Clear", "PyCMethod_New",
                                             "Py_NewRef"};
    GElf_Sym symbol;
    uint64_t offset = 0;
    uint32_t version = 0;
    if (dynamic_symbols_find(file, "Py_Version", &symbol)) {
        if (elf_file_offset_of(file, symbol.st_value, &offset))
            elf_file_read(file, offset, &version, sizeof version);
        return version >> 24 == 3 ? version >> 16 & 0xff : 0;
    }
    unsigned minor = OLDEST_MINOR - 1;
    for (size_t i = 0; i < G_N_ELEMENTS(introduced) && exports(file, introduced[i]); i++)
        minor++;
    return minor;
}

static struct elf_extent code_of(const struct elf_file *file, const GElf_Sym *symbol)
{
    return (struct elf_extent){elf_file_extent_from(file, symbol->st_value).offset,
                               symbol->st_size};
}

/* An optimiser moves a function's rare paths into a part of their own, which has no dynamic symbol.
 * But gcc writes its FDE straight after the function's, and it does not start with a bare frame. */
static struct elf_extent cold_part(const struct elf_file *file, const GElf_Sym *symbol)
{
    struct cfi_table *table = cfi_table_new(file);
    struct cfi_function hot;
    struct cfi_function next;
    struct cfi_row row;
    GElf_Sym cold = {0};
    if (!cfi_table_find(table, symbol->st_value, &hot) && cfi_table_following(table, &hot, &next) &&
        !cfi_row_at(&next, next.begin, &row) && row.cfa.place == CFI_IS_REGISTER &&
        row.cfa.offset > ARCH_CALL_BYTES)
        cold = (GElf_Sym){.st_value = next.begin, .st_size = next.end - next.begin};
    cfi_table_free(table);
    return code_of(file, &cold);
}

struct interpreter_file *interpreter_file_read(const struct elf_file *file)
{
    if (!exports(file, "PyEval_EvalCode"))
        return NULL;
    struct interpreter_file *interpreter = g_new0(struct interpreter_file, 1);
    interpreter->base.runtime = RUNTIME_CPYTHON;
    unsigned minor = minor_version(file);
    GElf_Sym symbol;
    if (minor < OLDEST_MINOR || !dynamic_symbols_find(file, "_PyRuntime", &symbol))
        return interpreter;

    if (minor >= FIRST_MINOR_WITH_OFFSETS) {
        interpreter->is_supported = read_debug_offsets(file, &symbol, &interpreter->layout);
        return interpreter;
    }
    /* A build with Py_TRACE_REFS has larger object headers. */
    interpreter->is_supported = !exports(file, "PyModule_Create2TraceRefs");
    interpreter->layout = layout_from_table(minor);
    if (minor < 10 && dynamic_symbols_find(file, "_PyEval_EvalFrameDefault", &symbol)) {
        interpreter->loops[0] = code_of(file, &symbol);
        interpreter->loops[1] = cold_part(file, &symbol);
    }
    return interpreter;
}
