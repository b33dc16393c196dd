#include "aggregate/store/catalog.h"

#include <xxhash.h>

#include "bpf/rule.h"

#define MALLOC_OVERHEAD_BYTES 16

void catalog_init(struct catalog *catalog)
{
    intern_init(&catalog->strings, sizeof(XXH128_hash_t), sizeof(char *));
    intern_init(&catalog->modules, sizeof(struct module), 0);
    intern_init(&catalog->functions, sizeof(struct function), 0);
    intern_init(&catalog->lines, sizeof(struct line), 0);
    intern_init(&catalog->frames, sizeof(struct frame_key), sizeof(struct frame));
    intern_init(&catalog->stacks, sizeof(struct stack_piece), 0);
    intern_init(&catalog->label_sets, sizeof(uint64_t), sizeof(struct label_set));
    catalog->string_bytes = 0;
}

/* Whoever held references has released them, and the strings went with those. */
void catalog_clear(struct catalog *catalog)
{
    intern_clear(&catalog->strings);
    intern_clear(&catalog->modules);
    intern_clear(&catalog->functions);
    intern_clear(&catalog->lines);
    intern_clear(&catalog->frames);
    intern_clear(&catalog->stacks);
    intern_clear(&catalog->label_sets);
}

size_t catalog_bytes(const struct catalog *catalog, bool counts_free)
{
    const struct intern_table *const tables[] = {
        &catalog->strings, &catalog->modules, &catalog->functions, &catalog->lines,
        &catalog->frames,  &catalog->stacks,  &catalog->label_sets};
    size_t bytes = catalog->string_bytes;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        bytes += intern_bytes(tables[i], counts_free);
    return bytes;
}

/* NULL if `text` can be stored as it is. One invalid string makes Pyroscope refuse a profile, and
 * the kernel cuts process names in the middle of a character. */
static char *repair(const char *text)
{
    size_t length = strlen(text);
    if (length <= MAX_STRING_LENGTH && g_utf8_validate_len(text, length, NULL))
        return NULL;
    char *valid = g_utf8_make_valid(text, (gssize)length);
    if (strlen(valid) > MAX_STRING_LENGTH)
        *g_utf8_prev_char(valid + MAX_STRING_LENGTH + 1) = 0;
    return valid;
}

static XXH128_hash_t string_key(const struct catalog *catalog, const char *text)
{
    return XXH3_128bits_withSeed(text, strlen(text), catalog->strings.seed);
}

uint32_t catalog_find_string(const struct catalog *catalog, const char *text)
{
    g_autofree char *repaired = repair(text);
    XXH128_hash_t key = string_key(catalog, repaired ? repaired : text);
    return intern_find(&catalog->strings, &key);
}

static uint32_t add_string(struct catalog *catalog, const char *text)
{
    if (!text || !*text)
        return 0;
    g_autofree char *repaired = repair(text);
    text = repaired ? repaired : text;
    XXH128_hash_t key = string_key(catalog, text);
    bool is_new = false;
    uint32_t id = intern_add(&catalog->strings, &key, &is_new);
    if (is_new) {
        *(char **)intern_value(&catalog->strings, id) = g_strdup(text);
        catalog->string_bytes += strlen(text) + MALLOC_OVERHEAD_BYTES;
    }
    return id;
}

const char *catalog_string(const struct catalog *catalog, uint32_t id)
{
    return id ? *(char **)intern_value(&catalog->strings, id) : "";
}

static void release_string(struct catalog *catalog, uint32_t id)
{
    if (!intern_release(&catalog->strings, id))
        return;
    char *text = *(char **)intern_value(&catalog->strings, id);
    catalog->string_bytes -= strlen(text) + MALLOC_OVERHEAD_BYTES;
    g_free(text);
}

/* A key is built with references to its parts. It keeps them if it is new, and gives them back
 * when it is not, or when its entry goes. */
typedef void release_parts_fn(struct catalog *catalog, const void *key);

static uint32_t add_entry(struct catalog *catalog, struct intern_table *table, const void *key,
                          release_parts_fn *release_parts)
{
    bool is_new = false;
    uint32_t id = intern_add(table, key, &is_new);
    if (!is_new)
        release_parts(catalog, key);
    return id;
}

static void release_entry(struct catalog *catalog, struct intern_table *table, uint32_t id,
                          release_parts_fn *release_parts)
{
    if (intern_release(table, id))
        release_parts(catalog, intern_key(table, id));
}

static void release_module_parts(struct catalog *catalog, const void *key)
{
    const struct module *module = key;
    release_string(catalog, module->path);
    release_string(catalog, module->build_id);
}

static uint32_t add_module(struct catalog *catalog, const struct module_name *name)
{
    struct module module = {add_string(catalog, name->path),
                            add_string(catalog, name->build_id),
                            name->begin,
                            name->end,
                            name->is_program,
                            name->has_lines};
    return add_entry(catalog, &catalog->modules, &module, release_module_parts);
}

static void release_function_parts(struct catalog *catalog, const void *key)
{
    const struct function *function = key;
    release_string(catalog, function->name);
    release_string(catalog, function->system_name);
    release_string(catalog, function->file);
}

static uint32_t add_function(struct catalog *catalog, const struct source_line *name)
{
    struct function function = {add_string(catalog, name->name),
                                add_string(catalog, name->system_name),
                                add_string(catalog, name->file), name->first_line};
    return add_entry(catalog, &catalog->functions, &function, release_function_parts);
}

static void release_line_parts(struct catalog *catalog, const void *key)
{
    const struct line *line = key;
    release_entry(catalog, &catalog->functions, line->function, release_function_parts);
    release_entry(catalog, &catalog->lines, line->caller, release_line_parts);
}

static uint32_t add_lines(struct catalog *catalog, const struct source_lines *lines)
{
    uint32_t id = 0;
    for (size_t i = lines->count; i-- > 0;) {
        struct line line = {add_function(catalog, &lines->lines[i]), lines->lines[i].line, id};
        id = add_entry(catalog, &catalog->lines, &line, release_line_parts);
    }
    return id;
}

uint32_t catalog_add_frame(struct catalog *catalog, struct frame_key key,
                           const struct frame_name *name)
{
    bool is_new = false;
    uint32_t id = intern_add(&catalog->frames, &key, &is_new);
    if (is_new)
        *(struct frame *)intern_value(&catalog->frames, id) = (struct frame){
            .address = name->address,
            .module = add_module(catalog, &name->module),
            .line = add_lines(catalog, &name->lines),
            .source = (uint8_t)name->source,
            .is_interpreter = name->is_interpreter,
        };
    return id;
}

void catalog_set_lines(struct catalog *catalog, uint32_t id, const struct source_lines *lines)
{
    struct frame *frame = intern_value(&catalog->frames, id);
    const struct line *before = catalog_line(catalog, frame->line);
    if (before->caller || before->number)
        return;
    struct source_lines merged = *lines;
    struct source_line *outermost = &merged.lines[merged.count - 1];
    bool has_symbol = frame->source != SOURCE_NONE;
    if (has_symbol || *outermost->name)
        frame->source = SOURCE_DWARF;
    if (has_symbol || !*outermost->name) {
        const struct function *function = catalog_function(catalog, before->function);
        outermost->name = (char *)catalog_string(catalog, function->name);
        outermost->system_name = (char *)catalog_string(catalog, function->system_name);
    }
    uint32_t replaced = frame->line;
    frame->line = add_lines(catalog, &merged);
    release_entry(catalog, &catalog->lines, replaced, release_line_parts);
}

void catalog_release_frame(struct catalog *catalog, uint32_t id)
{
    if (!intern_release(&catalog->frames, id))
        return;
    const struct frame *frame = catalog_frame(catalog, id);
    release_entry(catalog, &catalog->modules, frame->module, release_module_parts);
    release_entry(catalog, &catalog->lines, frame->line, release_line_parts);
}

uint32_t catalog_add_stack(struct catalog *catalog, const uint32_t *frames, size_t depth)
{
    uint32_t id = 0;
    while (depth) {
        struct stack_piece piece = {.callers = id};
        for (size_t i = 0; i < PIECE_FRAMES && depth; i++)
            piece.frames[i] = frames[--depth];
        bool is_new = false;
        id = intern_add(&catalog->stacks, &piece, &is_new);
        if (!is_new)
            intern_release(&catalog->stacks, piece.callers);
        for (size_t i = 0; is_new && i < PIECE_FRAMES; i++)
            intern_retain(&catalog->frames, piece.frames[i]);
    }
    return id;
}

void catalog_release_stack(struct catalog *catalog, uint32_t id)
{
    while (intern_release(&catalog->stacks, id)) {
        const struct stack_piece *piece = catalog_piece(catalog, id);
        for (size_t i = 0; i < PIECE_FRAMES; i++)
            catalog_release_frame(catalog, piece->frames[i]);
        id = piece->callers;
    }
}

size_t catalog_stack_frames(const struct catalog *catalog, uint32_t id, uint32_t *frames)
{
    size_t depth = 0;
    while (id) {
        const struct stack_piece *piece = catalog_piece(catalog, id);
        for (size_t i = PIECE_FRAMES; i-- > 0;)
            if (piece->frames[i])
                frames[depth++] = piece->frames[i];
        id = piece->callers;
    }
    return depth;
}

void catalog_functions_of(const struct catalog *catalog, uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ids[i] = catalog_frame(catalog, ids[i])->line;
    for (size_t i = 0; i < count; i++)
        ids[i] = catalog_line(catalog, ids[i])->function;
}

/* A set is found by a digest, so that a sample of a known process touches none of its strings. */
uint32_t catalog_add_labels(struct catalog *catalog, const struct label_value *values)
{
    uint64_t digest = catalog->label_sets.seed;
    for (enum label label = 0; label < LABEL_COUNT; label++) {
        const char *text = values[label].text;
        digest = hash_mix(digest, text && *text ? XXH3_64bits_withSeed(text, strlen(text), digest)
                                                : values[label].number_plus_one);
    }
    bool is_new = false;
    uint32_t id = intern_add(&catalog->label_sets, &digest, &is_new);
    struct label_set *set = intern_value(&catalog->label_sets, id);
    for (enum label label = 0; is_new && label < LABEL_COUNT; label++)
        set->values[label] = label_is_numeric(label) ? values[label].number_plus_one
                                                     : add_string(catalog, values[label].text);
    return id;
}

void catalog_release_labels(struct catalog *catalog, uint32_t id)
{
    if (!intern_release(&catalog->label_sets, id))
        return;
    for (enum label label = 0; label < LABEL_COUNT; label++)
        if (!label_is_numeric(label))
            release_string(catalog, catalog_labels(catalog, id)->values[label]);
}
