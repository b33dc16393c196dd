#include "exporter/profile/pprof.h"

#include "exporter/profile/gzip_stream.h"
#include "exporter/profile/profile.pb-c.h"

/* A tree of the whole profile would take many times its encoding, so each string, function,
 * location and sample is written as a field of its own as soon as it is needed. protobuf-c packs
 * the messages. Samples are most of the bytes, and are put together here from packed parts. */
enum { FIELD_SAMPLE = 2, FIELD_MAPPING, FIELD_LOCATION, FIELD_FUNCTION, FIELD_STRING };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };

enum numbered { STRINGS, MODULES, FUNCTIONS, FRAMES };

#define MAX_FIELD_BYTES 8192
#define STAGE_BYTES 65536
#define TYPICAL_FRAME_BYTES 64 /* with its function and their strings */
#define HIDDEN_FRAME UINT32_MAX

struct packed_labels {
    uint32_t offset, size; /* in the writer's label_bytes */
    bool is_valid;
};

struct writer {
    struct encoder encoder;
    const struct selection *selection;
    const struct catalog *catalog;
    struct pprof_options options;
    struct numbering *numbers; /* by enum numbered */
    GArray *hidden_frames;     /* of uint32_t */
    uint32_t label_keys[LABEL_COUNT], timestamp_key, nanoseconds;
    GArray *packed_labels; /* by the selection's index */
    GArray *packed_since_mark;
    GByteArray *label_bytes;
    struct gzip_stream stream;
    struct {
        size_t bytes, staged;
        uint32_t counts[NUMBERED_KINDS];
    } mark;
};

static uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* A field's content is put two bytes after its start, and moved if its length takes more. */
static uint8_t *open_field(uint8_t *start, unsigned field)
{
    *start = (uint8_t)(field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    return start + 2;
}

static uint8_t *close_field(uint8_t *content, const uint8_t *end)
{
    size_t size = (size_t)(end - content);
    if (size >= 0x80)
        memmove(content + 1, content, size);
    return put_varint(content - 1, size) + size;
}

static uint8_t *put_message(uint8_t *at, unsigned field, const ProtobufCMessage *message)
{
    uint8_t *content = open_field(at, field);
    return close_field(content, content + protobuf_c_message_pack(message, content));
}

static uint8_t *reserve(struct writer *writer)
{
    return gzip_stream_reserve(&writer->stream, MAX_FIELD_BYTES);
}

static void commit(struct writer *writer, const uint8_t *end)
{
    size_t size = (size_t)(end - writer->stream.stage) - writer->stream.staged;
    writer->stream.staged += size;
    writer->encoder.bytes += size;
}

static void write_message(struct writer *writer, unsigned field, const ProtobufCMessage *message)
{
    commit(writer, put_message(reserve(writer), field, message));
}

/* Returns its index. Texts that are not the catalog's are all numbered under ID 0. */
static uint32_t write_text(struct writer *writer, uint32_t id, const char *text)
{
    uint8_t *content = open_field(reserve(writer), FIELD_STRING);
    commit(writer, close_field(content, (uint8_t *)stpcpy((char *)content, text)));
    return numbering_assign(&writer->numbers[STRINGS], id) - 1;
}

static uint32_t write_string(struct writer *writer, uint32_t id)
{
    if (id && !writer->numbers[STRINGS].by_id[id])
        write_text(writer, id, catalog_string(writer->catalog, id));
    return id ? writer->numbers[STRINGS].by_id[id] - 1 : 0;
}

/* A module is two mappings if some of its frames are left for a server to name. */
static uint32_t write_module(struct writer *writer, uint32_t id, bool is_unresolved)
{
    uint32_t variant = 2 * id + is_unresolved;
    if (writer->numbers[MODULES].by_id[variant])
        return writer->numbers[MODULES].by_id[variant];
    const struct module *module = catalog_module(writer->catalog, id);
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = numbering_assign(&writer->numbers[MODULES], variant);
    mapping.memory_start = mapping.file_offset = module->begin;
    mapping.memory_limit = module->end;
    mapping.filename = write_string(writer, module->path);
    mapping.build_id = write_string(writer, module->build_id);
    mapping.has_functions = !is_unresolved; /* or pprof would ask us for symbols, and fail */
    mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames =
        module->has_lines && !is_unresolved;
    write_message(writer, FIELD_MAPPING, &mapping.base);
    return (uint32_t)mapping.id;
}

static uint32_t write_function(struct writer *writer, uint32_t id)
{
    if (writer->numbers[FUNCTIONS].by_id[id])
        return writer->numbers[FUNCTIONS].by_id[id];
    const struct function *stored = catalog_function(writer->catalog, id);
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.id = numbering_assign(&writer->numbers[FUNCTIONS], id);
    function.name = write_string(writer, stored->name);
    function.system_name = write_string(writer, stored->system_name);
    function.filename = write_string(writer, stored->file);
    function.start_line = stored->first_line;
    write_message(writer, FIELD_FUNCTION, &function.base);
    return (uint32_t)function.id;
}

static uint32_t write_new_frame(struct writer *writer, uint32_t id)
{
    const struct frame *frame = catalog_frame(writer->catalog, id);
    if (frame->is_interpreter && !writer->options.show_interpreter) {
        g_array_append_val(writer->hidden_frames, id);
        return writer->numbers[FRAMES].by_id[id] = HIDDEN_FRAME;
    }
    bool is_unresolved = writer->options.leaves_unresolved && frame->source == SOURCE_NONE &&
                         catalog_module(writer->catalog, frame->module)->build_id;
    Pprof__Line lines[MAX_INLINE_DEPTH];
    Pprof__Line *pointers[MAX_INLINE_DEPTH];
    Pprof__Location location = PPROF__LOCATION__INIT;
    for (uint32_t next = is_unresolved ? 0 : frame->line; next; location.n_line++) {
        const struct line *stored = catalog_line(writer->catalog, next);
        Pprof__Line *line = pointers[location.n_line] = &lines[location.n_line];
        pprof__line__init(line);
        line->function_id = write_function(writer, stored->function);
        line->line = stored->number;
        next = stored->caller;
    }
    location.id = numbering_assign(&writer->numbers[FRAMES], id);
    location.mapping_id = write_module(writer, frame->module, is_unresolved);
    location.address = frame->address;
    location.line = pointers;
    write_message(writer, FIELD_LOCATION, &location.base);
    return (uint32_t)location.id;
}

static uint8_t *put_label(struct writer *writer, uint8_t *at, enum label which, uint32_t value)
{
    Pprof__Label label = PPROF__LABEL__INIT;
    label.key = writer->label_keys[which];
    if (!label_is_numeric(which))
        label.str = write_string(writer, value);
    else if (value > 1)
        label.num = value - 1;
    else /* pprof drops a zero that has no unit; the key is the unit that it assumes for the rest */
        label.num_unit = label.key;
    return put_message(at, SAMPLE_LABEL, &label.base);
}

static struct packed_labels pack_labels(struct writer *writer, uint32_t index)
{
    if (index >= writer->packed_labels->len)
        g_array_set_size(writer->packed_labels, index + 1);
    struct packed_labels *packed =
        &g_array_index(writer->packed_labels, struct packed_labels, index);
    if (packed->is_valid)
        return *packed;
    uint8_t bytes[32 * LABEL_COUNT];
    uint8_t *at = bytes;
    const uint32_t *values = selection_labels(writer->selection, index)->set.values;
    for (enum label which = 0; which < LABEL_COUNT; which++)
        if (values[which])
            at = put_label(writer, at, which, values[which]);
    *packed = (struct packed_labels){writer->label_bytes->len, (uint32_t)(at - bytes), true};
    g_byte_array_append(writer->label_bytes, bytes, packed->size);
    g_array_append_val(writer->packed_since_mark, index);
    return *packed;
}

static uint8_t *put_timestamp(const struct writer *writer, uint8_t *at, int64_t time_ns)
{
    Pprof__Label label = PPROF__LABEL__INIT;
    label.key = writer->timestamp_key;
    label.num = time_ns + wall_offset_ns();
    label.num_unit = writer->nanoseconds;
    return put_message(at, SAMPLE_LABEL, &label.base);
}

static void prefetch_frames(const struct writer *writer, uint32_t *ids, size_t count)
{
    const struct catalog *catalog = writer->catalog;
    catalog_functions_of(catalog, ids, count);
    for (size_t i = 0; i < count; i++) {
        const struct function *function = catalog_function(catalog, ids[i]);
        if (writer->numbers[FUNCTIONS].by_id[ids[i]])
            continue;
        __builtin_prefetch(&writer->numbers[STRINGS].by_id[function->name]);
        __builtin_prefetch(catalog_string(catalog, function->name));
        __builtin_prefetch(catalog_string(catalog, function->system_name));
    }
}

static void write_sample(struct encoder *encoder, const struct selected_stack *stack,
                         bool is_trimmed)
{
    struct writer *writer = (struct writer *)encoder;
    uint32_t frames[MAX_SELECTED_DEPTH];
    size_t depth = selection_frames(writer->selection, stack, is_trimmed, frames);
    uint32_t *numbers = writer->numbers[FRAMES].by_id;
    uint32_t new_frames[MAX_SELECTED_DEPTH];
    size_t new_count = 0;
    for (size_t i = 0; i < depth; i++)
        if (!numbers[frames[i]])
            new_frames[new_count++] = frames[i];
    if (encoder->bytes + depth + new_count * TYPICAL_FRAME_BYTES > encoder->futile_bytes) {
        encoder->bytes = encoder->futile_bytes + 1;
        return;
    }
    prefetch_frames(writer, new_frames, new_count);
    for (size_t i = 0; i < depth; i++)
        frames[i] = numbers[frames[i]] ? numbers[frames[i]] : write_new_frame(writer, frames[i]);
    struct packed_labels labels = pack_labels(writer, stack->labels);

    uint8_t *sample = open_field(reserve(writer), FIELD_SAMPLE);
    uint8_t *locations = open_field(sample, SAMPLE_LOCATIONS);
    uint8_t *at = locations;
    for (size_t i = 0; i < depth; i++)
        if (frames[i] != HIDDEN_FRAME)
            at = put_varint(at, frames[i]);
    uint8_t *values = open_field(close_field(locations, at), SAMPLE_VALUES);
    at = put_varint(values, stack->count);
    at = close_field(values, put_varint(at, stack->count * (uint64_t)writer->options.period_ns));
    if (labels.size)
        at = mempcpy(at, writer->label_bytes->data + labels.offset, labels.size);
    if (stack->time_ns)
        at = put_timestamp(writer, at, stack->time_ns);
    commit(writer, close_field(sample, at));
}

static void mark(struct encoder *encoder)
{
    struct writer *writer = (struct writer *)encoder;
    if (writer->stream.staged >= STAGE_BYTES) {
        g_mutex_unlock(&writer->selection->store->lock);
        gzip_stream_compress(&writer->stream);
        g_mutex_lock(&writer->selection->store->lock);
    }
    writer->mark.bytes = encoder->bytes;
    writer->mark.staged = writer->stream.staged;
    for (int kind = 0; kind < NUMBERED_KINDS; kind++)
        writer->mark.counts[kind] = writer->numbers[kind].count;
    if (writer->packed_since_mark->len)
        g_array_set_size(writer->packed_since_mark, 0);
}

static void rewind_to_mark(struct encoder *encoder)
{
    struct writer *writer = (struct writer *)encoder;
    encoder->bytes = writer->mark.bytes;
    writer->stream.staged = writer->mark.staged;
    for (int kind = 0; kind < NUMBERED_KINDS; kind++)
        numbering_rewind(&writer->numbers[kind], writer->mark.counts[kind]);
    for (unsigned i = 0; i < writer->packed_since_mark->len; i++) {
        uint32_t index = g_array_index(writer->packed_since_mark, uint32_t, i);
        g_array_index(writer->packed_labels, struct packed_labels, index).is_valid = false;
    }
}

/* Concatenated messages merge, so these are further fields of the one Profile. */
static void write_fields(struct writer *writer, const Pprof__Profile *fields)
{
    uint8_t *at = reserve(writer);
    commit(writer, at + pprof__profile__pack(fields, at));
}

static GBytes *finish(struct encoder *encoder, const GPtrArray *comments)
{
    g_autofree struct writer *writer = (struct writer *)encoder;
    for (unsigned i = 0; i < comments->len; i++) {
        Pprof__Profile fields = PPROF__PROFILE__INIT;
        fields.comment = &(int64_t){write_text(writer, 0, comments->pdata[i])};
        fields.n_comment = 1;
        write_fields(writer, &fields);
    }
    for (int kind = 0; kind < NUMBERED_KINDS; kind++)
        numbering_rewind(&writer->numbers[kind], 0);
    for (unsigned i = 0; i < writer->hidden_frames->len; i++)
        writer->numbers[FRAMES].by_id[g_array_index(writer->hidden_frames, uint32_t, i)] = 0;
    g_array_unref(writer->hidden_frames);
    g_array_unref(writer->packed_labels);
    g_array_unref(writer->packed_since_mark);
    g_byte_array_unref(writer->label_bytes);
    return gzip_stream_finish(&writer->stream);
}

static Pprof__ValueType value_type(struct writer *writer, const char *type, const char *unit)
{
    Pprof__ValueType value = PPROF__VALUE_TYPE__INIT;
    value.type = write_text(writer, 0, type);
    value.unit = write_text(writer, 0, unit);
    return value;
}

static void write_header(struct writer *writer, struct time_range covered)
{
    write_text(writer, 0, "");
    Pprof__ValueType count = value_type(writer, "samples", "count");
    Pprof__ValueType cpu = value_type(writer, "cpu", "nanoseconds");
    Pprof__ValueType *types[] = {&count, &cpu};
    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.sample_type = types;
    header.n_sample_type = G_N_ELEMENTS(types);
    header.period_type = &cpu;
    header.period = writer->options.period_ns;
    header.time_nanos = covered.from_ns + wall_offset_ns();
    /* Parca takes a profile without a duration for a snapshot. */
    header.duration_nanos = MAX(covered.until_ns - covered.from_ns, 1);
    write_fields(writer, &header);

    const struct label_schema *schema = writer->options.schema;
    for (enum label label = 0; label < label_schema_end(schema); label++)
        writer->label_keys[label] = write_text(writer, 0, label_name(schema, label));
    writer->timestamp_key = write_text(writer, 0, TIMESTAMP_LABEL);
    writer->nanoseconds = (uint32_t)cpu.unit;
}

/* pprof shows the first mapping as the program, so that is the one under the heaviest stack. */
static void write_main_module(struct writer *writer)
{
    const struct selection *selection = writer->selection;
    const struct selected_stack *heaviest = NULL;
    for (unsigned i = 0; i < selection->stacks->len; i++) {
        const struct selected_stack *stack = selection_stack(selection, i);
        if ((!heaviest || stack->count > heaviest->count) &&
            selection_labels(selection, stack->labels)->set.values[LABEL_EXE])
            heaviest = stack;
    }
    uint32_t frames[MAX_STACK_DEPTH];
    size_t depth = heaviest ? catalog_stack_frames(writer->catalog, heaviest->stack, frames) : 0;
    while (depth-- > 0) {
        uint32_t module = catalog_frame(writer->catalog, frames[depth])->module;
        if (catalog_module(writer->catalog, module)->is_program)
            write_module(writer, module, false);
    }
}

struct encoder *pprof_encoder_new(const struct selection *selection, struct pprof_options options,
                                  struct pprof_scratch *scratch)
{
    const struct catalog *catalog = &selection->store->catalog;
    struct writer *writer = g_new(struct writer, 1);
    *writer = (struct writer){
        .encoder = {0, SIZE_MAX, write_sample, mark, rewind_to_mark, finish},
        .selection = selection,
        .catalog = catalog,
        .options = options,
        .numbers = scratch->numberings,
        .hidden_frames = g_array_new(false, false, sizeof(uint32_t)),
        .packed_labels = g_array_new(false, true, sizeof(struct packed_labels)),
        .packed_since_mark = g_array_new(false, false, sizeof(uint32_t)),
        .label_bytes = g_byte_array_new(),
    };
    gzip_stream_init(&writer->stream);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&selection->store->lock);
    numbering_prepare(&writer->numbers[STRINGS], catalog->strings.id_limit);
    numbering_prepare(&writer->numbers[MODULES], 2 * catalog->modules.id_limit);
    numbering_prepare(&writer->numbers[FUNCTIONS], catalog->functions.id_limit);
    numbering_prepare(&writer->numbers[FRAMES], catalog->frames.id_limit);
    write_header(writer, selection->covered);
    write_main_module(writer);
    return &writer->encoder;
}

void pprof_scratch_clear(struct pprof_scratch *scratch)
{
    for (int kind = 0; kind < NUMBERED_KINDS; kind++)
        numbering_clear(&scratch->numberings[kind]);
}
