#include "aggregate/runtime/cpython/cpython.h"

#include "aggregate/binary/dynamic_symbols.h"
#include "aggregate/process/procfs.h"
#include "aggregate/runtime/cpython/code_cache.h"
#include "aggregate/runtime/cpython/interleave.h"
#include "aggregate/runtime/cpython/interpreter_file.h"

struct cpython {
    struct sampler *sampler;
    struct counters *counters;
    struct code_cache *codes;
    GMutex lock;
    GHashTable *attachments_by_program; /* a count: forks, or runs without ASLR, share a key */
};

struct attachment {
    struct runtime_attachment base;
    struct cpython *cpython;
    uint64_t program_key;
};

static void *create(struct sampler *sampler, struct counters *counters)
{
    struct cpython *cpython = g_new(struct cpython, 1);
    *cpython = (struct cpython){sampler, counters, code_cache_new(sampler_tables(sampler)->python),
                                .attachments_by_program = g_hash_table_new(NULL, NULL)};
    g_mutex_init(&cpython->lock);
    return cpython;
}

static void destroy(void *state)
{
    struct cpython *cpython = state;
    code_cache_free(cpython->codes);
    g_hash_table_unref(cpython->attachments_by_program);
    g_mutex_clear(&cpython->lock);
    g_free(cpython);
}

static struct runtime_file *recognise(const struct elf_file *file)
{
    return (struct runtime_file *)interpreter_file_read(file);
}

/* Adds an attachment to a program's count, or takes one away if `interpreter` is NULL. */
static bool count_attachment(struct cpython *cpython, uint64_t program,
                             const struct python_interpreter *interpreter)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cpython->lock);
    void *key = GSIZE_TO_POINTER(program);
    size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(cpython->attachments_by_program, key));
    count = interpreter ? count + 1 : count - 1;
    if ((interpreter || !count) && !sampler_set_interpreter(cpython->sampler, program, interpreter))
        return false;
    if (count)
        g_hash_table_insert(cpython->attachments_by_program, key, GSIZE_TO_POINTER(count));
    else
        g_hash_table_remove(cpython->attachments_by_program, key);
    return true;
}

static void detach(void *data)
{
    const struct attachment *attachment = data;
    count_attachment(attachment->cpython, attachment->program_key, NULL);
}

/* Where the region's file has a symbol in this process, or 0. */
static uint64_t symbol_address(const struct code_region *region, const char *name)
{
    const struct mapping *mapping = region->mapping;
    GElf_Sym symbol;
    if (!region->binary || !dynamic_symbols_find(region->binary->elf, name, &symbol))
        return 0;
    /* The first page of a mapping may begin with the end of the segment before. */
    uint64_t into = MIN(STACK_PAGE_BYTES, mapping->end - mapping->start) - 1;
    uint64_t linked = 0;
    if (!elf_file_code_address(region->binary->elf, mapping->file_offset + into, &linked))
        return 0;
    return mapping->start + into - linked + symbol.st_value;
}

/* A program that embeds the library may have its own copy of a variable, and then all use that. */
static uint64_t variable_address(const struct code_region *program,
                                 const struct code_region *library, const char *name)
{
    uint64_t copy = symbol_address(program, name);
    return copy ? copy : symbol_address(library, name);
}

static struct python_interpreter describe(const struct python_layout *layout)
{
    uint32_t frame =
        MAX(MAX(layout->frame_previous, layout->frame_code),
            MAX(layout->frame_instruction, MAX(layout->frame_entry, layout->frame_copy)));
    uint32_t code = MAX(MAX(layout->code_name, layout->code_file),
                        MAX(layout->code_lines, layout->code_copies));
    return (struct python_interpreter){
        .layout = *layout, .frame_bytes = (frame | 7) + 1, .code_bytes = code + 8};
}

static struct runtime_attachment *attach(void *state, const struct process_memory *memory,
                                         const struct code_region *region)
{
    const struct interpreter_file *file = region_interpreter(region);
    struct procfs_stat stat;
    if (!file->is_supported || !procfs_read_stat(process_pid(memory->process), &stat))
        return NULL;
    /* If its code is not where we know it, the process has run another program since. */
    struct code_region program = {process_memory_find(memory, stat.code_start), NULL};
    if (!program.mapping)
        return NULL;

    struct python_interpreter interpreter = describe(&file->layout);
    program.binary = mapping_binary(program.mapping, &memory->process->lineage);
    interpreter.runtime_address = variable_address(&program, region, "_PyRuntime");
    interpreter.code_type_address = variable_address(&program, region, "PyCode_Type");
    binary_unref(program.binary);

    struct attachment attachment = {{.clear = detach, .serves_forks = true},
                                    state,
                                    program_key(stat.code_start, stat.code_end, stat.initial_sp)};
    if (!interpreter.runtime_address || !interpreter.code_type_address ||
        !count_attachment(state, attachment.program_key, &interpreter))
        return NULL;
    return g_atomic_rc_box_dup(sizeof attachment, &attachment.base);
}

static void take_record(void *state, const struct record_header *record, size_t size G_GNUC_UNUSED)
{
    code_cache_add(((struct cpython *)state)->codes, (const void *)record);
}

/* False if some code is not known. */
static bool read_frames(struct cpython *cpython, const struct sample_record *record,
                        struct runtime_stack *stack, uint64_t *anchors)
{
    const struct python_frame *frame = (const void *)(record->words + record->kernel_depth);
    size_t anchored = 0;
    stack->is_truncated = record->runtime_truncated;
    for (size_t i = 0; i < record->runtime_words / 2U; i++, frame++) {
        if (!frame->code_id) {
            while (anchored < stack->depth)
                anchors[anchored++] = frame->position;
        } else if (stack->depth == MAX_STACK_DEPTH) {
            stack->is_truncated = true;
        } else {
            struct python_code *code = code_cache_get(cpython->codes, frame->code_id);
            if (!code)
                return false;
            uint32_t line = python_code_line(code, frame->position);
            anchors[stack->depth] = 0;
            stack->frames[stack->depth++] =
                (struct runtime_frame){.key = {code->identity, line}, .subject = code};
        }
    }
    return true;
}

static void read_stack(void *state, const struct runtime_sample *sample,
                       struct runtime_stack *stack)
{
    struct cpython *cpython = state;
    enum python_error error = sample->record->runtime_error;
    uint64_t anchors[MAX_STACK_DEPTH];
    if (sample->record->runtime != RUNTIME_CPYTHON) {
        error = region_interpreter(sample->region)->is_supported ? PYTHON_NOT_ATTACHED
                                                                 : PYTHON_UNSUPPORTED_VERSION;
    } else if (!read_frames(cpython, sample->record, stack, anchors)) {
        error = PYTHON_SYMBOL;
        runtime_stack_clear(stack);
        stack->is_truncated = false;
    } else if (stack->depth) {
        interleave_python(stack, anchors, sample->native);
    }
    if (error)
        cpython->counters->python_errors[error] += sample->count;
}

/* There is no system name: pprof would take "<module>" for a C++ template, and strip it. */
static void name_frame(const struct runtime_frame *frame, struct frame_name *name)
{
    const struct python_code *code = frame->subject;
    name->source = SOURCE_CPYTHON;
    name->module = (struct module_name){.path = "[python]", .has_lines = true};
    source_lines_add(&name->lines, (struct source_line){
                                       .name = g_strdup(code->name),
                                       .file = g_strdup(code->file),
                                       .line = (uint32_t)frame->key.position,
                                       .first_line = (uint32_t)MAX(code->lines.first_line, 0),
                                   });
}

static size_t sweep(void *state)
{
    return code_cache_sweep(((struct cpython *)state)->codes);
}

const struct runtime_type cpython_runtime = {
    .create = create,
    .destroy = destroy,
    .recognise = recognise,
    .attach = attach,
    .take_record = take_record,
    .read_stack = read_stack,
    .name_frame = name_frame,
    .sweep = sweep,
};
