#include "exporter/profile/folded.h"

#include <inttypes.h>

#define MAX_COUNT_BYTES 22
#define SHORT_NAME_BYTES 12

struct folded_line {
    size_t offset; /* in the text, where each line ends in a NUL */
    uint64_t count;
};

struct folder {
    struct encoder encoder;
    const struct selection *selection;
    bool show_interpreter;
    GString *text;
    GArray *lines;
    size_t marked_length;
    unsigned marked_lines;
};

static void measure(struct folder *folder)
{
    folder->encoder.bytes = folder->text->len + (size_t)folder->lines->len * MAX_COUNT_BYTES;
}

/* A frame's lines go from the innermost call outwards, and the text the other way. */
static void append_lines(GString *text, const struct catalog *catalog, uint32_t id)
{
    const struct line *line = catalog_line(catalog, id);
    if (line->caller)
        append_lines(text, catalog, line->caller);
    size_t start = text->len;
    g_string_append(text, catalog_string(catalog, catalog_function(catalog, line->function)->name));
    for (char *at = text->str + start; *at; at++)
        if (*at == ';' || g_ascii_iscntrl(*at))
            *at = *at == ';' ? ':' : ' ';
    g_string_append_c(text, ';');
}

static void prefetch_names(const struct catalog *catalog, const uint32_t *frames, size_t depth)
{
    uint32_t ids[MAX_SELECTED_DEPTH];
    catalog_functions_of(catalog, memcpy(ids, frames, depth * sizeof *ids), depth);
    for (size_t i = 0; i < depth; i++)
        ids[i] = catalog_function(catalog, ids[i])->name;
    for (size_t i = 0; i < depth; i++)
        __builtin_prefetch(catalog_string(catalog, ids[i]));
}

static void write_line(struct encoder *encoder, const struct selected_stack *stack, bool is_trimmed)
{
    struct folder *folder = (struct folder *)encoder;
    const struct catalog *catalog = &folder->selection->store->catalog;
    struct folded_line line = {folder->text->len, stack->count};
    uint32_t frames[MAX_SELECTED_DEPTH];
    size_t depth = selection_frames(folder->selection, stack, is_trimmed, frames);
    if (encoder->bytes + depth * SHORT_NAME_BYTES > encoder->futile_bytes) {
        encoder->bytes = encoder->futile_bytes + 1;
        return;
    }
    prefetch_names(catalog, frames, depth);
    for (size_t i = depth; i-- > 0;) {
        const struct frame *frame = catalog_frame(catalog, frames[i]);
        if (folder->show_interpreter || !frame->is_interpreter)
            append_lines(folder->text, catalog, frame->line);
    }
    folder->text->str[folder->text->len - 1] = 0;
    g_array_append_val(folder->lines, line);
    measure(folder);
}

static void mark(struct encoder *encoder)
{
    struct folder *folder = (struct folder *)encoder;
    folder->marked_length = folder->text->len;
    folder->marked_lines = folder->lines->len;
}

static void rewind_to_mark(struct encoder *encoder)
{
    struct folder *folder = (struct folder *)encoder;
    g_string_truncate(folder->text, folder->marked_length);
    g_array_set_size(folder->lines, folder->marked_lines);
    measure(folder);
}

static int compare_lines(const void *left, const void *right, void *text)
{
    return strcmp((char *)text + ((const struct folded_line *)left)->offset,
                  (char *)text + ((const struct folded_line *)right)->offset);
}

/* Stacks that differ only in labels, lines or addresses become one line. */
static GBytes *finish(struct encoder *encoder, const GPtrArray *comments G_GNUC_UNUSED)
{
    g_autofree struct folder *folder = (struct folder *)encoder;
    g_autoptr(GString) text = folder->text;
    g_autoptr(GArray) lines = folder->lines;
    g_array_sort_with_data(lines, compare_lines, text->str);
    GString *output = g_string_new(NULL);
    uint64_t count = 0;
    for (unsigned i = 0; i < lines->len; i++) {
        const struct folded_line *line = &g_array_index(lines, struct folded_line, i);
        count += line->count;
        if (i + 1 < lines->len && !compare_lines(line, line + 1, text->str))
            continue;
        g_string_append(output, text->str + line->offset);
        g_string_append_printf(output, " %" PRIu64 "\n", count);
        count = 0;
    }
    return g_string_free_to_bytes(output);
}

struct encoder *folded_encoder_new(const struct selection *selection, bool show_interpreter)
{
    struct folder *folder = g_new(struct folder, 1);
    *folder = (struct folder){{0, SIZE_MAX, write_line, mark, rewind_to_mark, finish},
                              selection,
                              show_interpreter,
                              g_string_new(NULL),
                              g_array_new(false, false, sizeof(struct folded_line))};
    return &folder->encoder;
}
