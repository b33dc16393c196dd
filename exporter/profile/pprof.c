#include "exporter/profile/pprof.h"

#include <zlib.h>

#include "bpf/contract.h"
#include "exporter/profile/profile.pb-c.h"

/* A tree of the whole profile would take many times its encoding. But concatenated protobuf
 * messages merge, so each string, function, location and sample is packed as a Profile of its own.
 */
#define MAX_MESSAGE_BYTES 16384
#define STAGE_BYTES 65536
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

/* A profile numbers things 1 to N in the order written. */
struct numbering {
    uint32_t *by_id;
    uint32_t count;
};

struct writer {
    const struct catalog *catalog;
    const struct pprof_options *options;
    struct numbering strings, modules, functions, frames;
    int64_t label_keys[LABEL_COUNT];
    uint8_t *stage;
    size_t staged, stage_capacity;
    z_stream gzip;
    GByteArray *output;
};

static void emit(struct writer *writer, const Pprof__Profile *part)
{
    if (writer->staged + MAX_MESSAGE_BYTES > writer->stage_capacity)
        writer->stage = g_realloc(writer->stage, writer->stage_capacity *= 2);
    writer->staged += pprof__profile__pack(part, writer->stage + writer->staged);
}

#define EMIT_ONE(writer, field, pointer)                                                           \
    do {                                                                                           \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        __typeof__(*part.field) element = (pointer);                                               \
        part.n_##field = 1;                                                                        \
        part.field = &element;                                                                     \
        emit(writer, &part);                                                                       \
    } while (0)

static void compress_stage(struct writer *writer, int flush)
{
    writer->gzip.next_in = writer->stage;
    writer->gzip.avail_in = (unsigned)writer->staged;
    writer->staged = 0;
    do {
        uint8_t piece[16384];
        writer->gzip.next_out = piece;
        writer->gzip.avail_out = sizeof piece;
        deflate(&writer->gzip, flush);
        g_byte_array_append(writer->output, piece, sizeof piece - writer->gzip.avail_out);
    } while (!writer->gzip.avail_out);
}

static uint32_t write_text(struct writer *writer, const char *text)
{
    EMIT_ONE(writer, string_table, (char *)text);
    return writer->strings.count++;
}

static int64_t write_string(struct writer *writer, uint32_t id)
{
    if (id && !writer->strings.by_id[id])
        writer->strings.by_id[id] = write_text(writer, catalog_string(writer->catalog, id));
    return writer->strings.by_id[id];
}

/* True the first time, when the caller is to write the thing out. */
static bool assign_number(struct numbering *numbering, uint32_t id)
{
    if (numbering->by_id[id])
        return false;
    numbering->by_id[id] = ++numbering->count;
    return true;
}

static uint64_t write_module(struct writer *writer, uint32_t id)
{
    if (assign_number(&writer->modules, id)) {
        const struct module *module = catalog_module(writer->catalog, id);
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;
        mapping.id = writer->modules.by_id[id];
        mapping.memory_start = mapping.file_offset = module->begin;
        mapping.memory_limit = module->end;
        mapping.filename = write_string(writer, module->path);
        mapping.build_id = write_string(writer, module->build_id);
        mapping.has_functions = true; /* or pprof would ask us for symbols, and fail */
        mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames =
            (int)module->has_lines;
        EMIT_ONE(writer, mapping, &mapping);
    }
    return writer->modules.by_id[id];
}

static uint64_t write_function(struct writer *writer, uint32_t id)
{
    if (assign_number(&writer->functions, id)) {
        const struct function *stored = catalog_function(writer->catalog, id);
        Pprof__Function function = PPROF__FUNCTION__INIT;
        function.id = writer->functions.by_id[id];
        function.name = write_string(writer, stored->name);
        function.system_name = write_string(writer, stored->system_name);
        function.filename = write_string(writer, stored->file);
        function.start_line = stored->first_line;
        EMIT_ONE(writer, function, &function);
    }
    return writer->functions.by_id[id];
}

static uint64_t write_frame(struct writer *writer, uint32_t id)
{
    if (assign_number(&writer->frames, id)) {
        const struct frame *frame = catalog_frame(writer->catalog, id);
        Pprof__Line lines[MAX_INLINE_DEPTH];
        Pprof__Line *pointers[MAX_INLINE_DEPTH];
        Pprof__Location location = PPROF__LOCATION__INIT;
        for (uint32_t next = frame->line; next; location.n_line++) {
            const struct line *stored = catalog_line(writer->catalog, next);
            Pprof__Line *line = pointers[location.n_line] = &lines[location.n_line];
            pprof__line__init(line);
            line->function_id = write_function(writer, stored->function);
            line->line = stored->number;
            next = stored->caller;
        }
        location.id = writer->frames.by_id[id];
        location.mapping_id = write_module(writer, frame->module);
        location.address = frame->address;
        location.line = pointers;
        EMIT_ONE(writer, location, &location);
    }
    return writer->frames.by_id[id];
}

static Pprof__Label make_label(struct writer *writer, enum label which, uint32_t value)
{
    Pprof__Label label = PPROF__LABEL__INIT;
    if (!writer->label_keys[which])
        writer->label_keys[which] =
            write_text(writer, label_name(&(struct label_schema){0}, which));
    label.key = writer->label_keys[which];
    if (!label_is_numeric(which))
        label.str = write_string(writer, value);
    else if (value > 1)
        label.num = value - 1;
    else /* pprof drops a zero that has no unit; the key is the unit that it assumes for the rest */
        label.num_unit = label.key;
    return label;
}

static void write_sample(struct writer *writer, const struct selected_stack *stack)
{
    uint32_t frames[MAX_STACK_DEPTH];
    uint64_t locations[MAX_STACK_DEPTH];
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.location_id = locations;
    size_t depth = catalog_stack_frames(writer->catalog, stack->stack, frames);
    for (size_t i = 0; i < depth; i++)
        if (writer->options->show_interpreter ||
            !catalog_frame(writer->catalog, frames[i])->is_interpreter)
            locations[sample.n_location_id++] = write_frame(writer, frames[i]);

    Pprof__Label labels[LABEL_COUNT];
    Pprof__Label *pointers[LABEL_COUNT];
    const struct label_set *set = catalog_labels(writer->catalog, stack->labels);
    for (enum label which = 0; which < LABEL_COUNT; which++) {
        if (!set->values[which])
            continue;
        labels[which] = make_label(writer, which, set->values[which]);
        pointers[sample.n_label++] = &labels[which];
    }
    sample.label = pointers;

    int64_t values[] = {(int64_t)stack->count, (int64_t)stack->count * writer->options->period_ns};
    sample.value = values;
    sample.n_value = G_N_ELEMENTS(values);
    EMIT_ONE(writer, sample, &sample);
}

static Pprof__ValueType value_type(struct writer *writer, const char *type, const char *unit)
{
    Pprof__ValueType value = PPROF__VALUE_TYPE__INIT;
    value.type = write_text(writer, type);
    value.unit = write_text(writer, unit);
    return value;
}

static void write_header(struct writer *writer, struct time_range covered)
{
    const GPtrArray *comments = writer->options->comments;
    write_text(writer, "");
    Pprof__ValueType count = value_type(writer, "samples", "count");
    Pprof__ValueType cpu = value_type(writer, "cpu", "nanoseconds");
    Pprof__ValueType *types[] = {&count, &cpu};
    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.sample_type = types;
    header.n_sample_type = G_N_ELEMENTS(types);
    header.period_type = &cpu;
    header.period = writer->options->period_ns;
    header.time_nanos = covered.from_ns + wall_offset_ns();
    /* Parca takes a profile without a duration for a snapshot. */
    header.duration_nanos = MAX(covered.until_ns - covered.from_ns, 1);
    emit(writer, &header);
    for (unsigned i = 0; i < comments->len; i++)
        EMIT_ONE(writer, comment, write_text(writer, comments->pdata[i]));
}

/* pprof shows the first mapping as the program, so that is the one under the heaviest stack. */
static void write_main_module(struct writer *writer, const GArray *stacks)
{
    const struct selected_stack *heaviest = NULL;
    for (unsigned i = 0; i < stacks->len; i++) {
        const struct selected_stack *stack = &g_array_index(stacks, struct selected_stack, i);
        if ((!heaviest || stack->count > heaviest->count) &&
            catalog_labels(writer->catalog, stack->labels)->values[LABEL_EXE])
            heaviest = stack;
    }
    uint32_t frames[MAX_STACK_DEPTH];
    size_t depth = heaviest ? catalog_stack_frames(writer->catalog, heaviest->stack, frames) : 0;
    while (depth-- > 0) {
        uint32_t module = catalog_frame(writer->catalog, frames[depth])->module;
        if (catalog_module(writer->catalog, module)->is_program)
            write_module(writer, module);
    }
}

static void write_samples(struct writer *writer, const struct selection *selection)
{
    const struct catalog *catalog = writer->catalog;
    GMutex *lock = &selection->store->lock;
    g_mutex_lock(lock);
    writer->strings.by_id = g_new0(uint32_t, catalog->strings.id_limit);
    writer->modules.by_id = g_new0(uint32_t, catalog->modules.id_limit);
    writer->functions.by_id = g_new0(uint32_t, catalog->functions.id_limit);
    writer->frames.by_id = g_new0(uint32_t, catalog->frames.id_limit);
    write_main_module(writer, selection->stacks);
    for (unsigned i = 0; i < selection->stacks->len; i++) {
        write_sample(writer, &g_array_index(selection->stacks, struct selected_stack, i));
        if (writer->staged >= STAGE_BYTES) {
            g_mutex_unlock(lock);
            compress_stage(writer, Z_NO_FLUSH);
            g_mutex_lock(lock);
        }
    }
    g_mutex_unlock(lock);
    g_free(writer->strings.by_id);
    g_free(writer->modules.by_id);
    g_free(writer->functions.by_id);
    g_free(writer->frames.by_id);
}

GBytes *pprof_write(const struct selection *selection, const struct pprof_options *options)
{
    struct writer writer = {
        .catalog = &selection->store->catalog,
        .options = options,
        .stage_capacity = (size_t)2 * STAGE_BYTES,
        .stage = g_malloc((size_t)2 * STAGE_BYTES),
        .output = g_byte_array_new(),
    };
    if (deflateInit2(&writer.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");
    write_header(&writer, selection->covered);
    write_samples(&writer, selection);
    compress_stage(&writer, Z_FINISH);
    deflateEnd(&writer.gzip);
    g_free(writer.stage);
    return g_byte_array_free_to_bytes(writer.output);
}
