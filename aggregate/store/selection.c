#include "aggregate/store/selection.h"

#include <xxhash.h>

#include "aggregate/store/stack_sums.h"

#define HEAVY_COUNT 255 /* stacks heavier than this need no order among themselves */

static uint32_t add_marker(struct catalog *catalog, const char *text)
{
    struct frame_name name = {.source = SOURCE_MARKER, .module.path = MARKER_MODULE};
    source_lines_add(&name.lines, (struct source_line){.name = (char *)text});
    struct frame_key key = {SOURCE_MARKER + 1, XXH3_64bits(text, strlen(text))};
    return catalog_add_frame(catalog, key, &name);
}

static void take_labels(struct selection *selection, const GArray *ids)
{
    struct catalog *catalog = &selection->store->catalog;
    for (unsigned i = 0; i < ids->len; i++) {
        uint32_t id = intern_retain(&catalog->label_sets, g_array_index(ids, uint32_t, i));
        struct selected_labels labels = {*catalog_labels(catalog, id), id, 0};
        if (selection->root != LABEL_COUNT) {
            g_autofree char *text = label_set_text(catalog, &labels.set, selection->root);
            labels.root_frame = add_marker(catalog, *text ? text : "[none]");
        }
        g_array_append_val(selection->labels, labels);
    }
}

/* A counting sort, which keeps equals in their order. */
static void take_stacks(struct selection *selection, const struct stack_sums *sums)
{
    unsigned places[HEAVY_COUNT + 1] = {0};
    for (uint32_t i = 0; i < sums->count; i++)
        places[MIN(sums->stacks[i].count, HEAVY_COUNT)]++;
    for (unsigned count = HEAVY_COUNT, place = 0; count > 0; count--) {
        place += places[count];
        places[count] = place - places[count];
    }
    g_array_set_size(selection->stacks, sums->count);
    for (uint32_t i = 0; i < sums->count; i++) {
        const struct selected_stack *stack = &sums->stacks[i];
        intern_retain(&selection->store->catalog.stacks, stack->stack);
        g_array_index(selection->stacks, struct selected_stack,
                      places[MIN(stack->count, HEAVY_COUNT)]++) = *stack;
    }
}

static void sum_stacks(struct selection *selection, const struct selected_stack *stacks,
                       size_t count, size_t max_stacks, struct stack_sums *sums)
{
    stack_sums_prefetch(sums, stacks, count);
    for (const struct selected_stack *stack = stacks; stack < stacks + count; stack++) {
        if (stack_sums_add(sums, *stack, max_stacks))
            continue;
        selection->has_overflowed = true;
        stack_sums_add(sums, (struct selected_stack){stack->labels, 0, stack->count, 0}, SIZE_MAX);
    }
}

static void sum_window(struct selection *selection, const struct selection_options *options,
                       struct label_matcher *matcher, const struct window *window,
                       struct stack_sums *sums)
{
    int64_t time_ns = options->keeps_windows_apart ? window->range.from_ns : 0;
    for (uint32_t i = 0; i < window->length;) {
        struct selected_stack batch[64];
        size_t count = 0;
        for (; i < window->length && count < G_N_ELEMENTS(batch); i++) {
            const struct window_entry *entry = &window->entries[i];
            uint32_t place = label_matcher_test(matcher, entry->labels, window->range.from_ns);
            if (place)
                batch[count++] =
                    (struct selected_stack){place - 1, entry->stack, entry->count, time_ns};
        }
        sum_stacks(selection, batch, count, options->max_stacks, sums);
    }
}

struct selection *selection_new(struct store *store, struct time_range range,
                                const struct selection_options *options)
{
    struct selection *selection = g_new(struct selection, 1);
    *selection = (struct selection){
        .store = store,
        .covered = range,
        .root = options->root,
        .labels = g_array_new(false, false, sizeof(struct selected_labels)),
        .stacks = g_array_new(false, false, sizeof(struct selected_stack)),
    };
    struct stack_sums sums = {0};
    struct label_matcher matcher;
    size_t count = 0;

    g_mutex_lock(&store->reading);
    g_mutex_lock(&store->lock);
    label_matcher_init(&matcher, &store->catalog, &options->filter);
    const struct window *windows = window_ring_read(&store->ring, &selection->covered, &count);
    for (size_t i = 0; i < count; i++)
        sum_window(selection, options, &matcher, &windows[i], &sums);
    take_labels(selection, matcher.matched);
    take_stacks(selection, &sums);
    selection->trimmed_frame = add_marker(&store->catalog, "[trimmed]");
    selection->oldest_ns = store->ring.oldest_ns;
    g_mutex_unlock(&store->lock);

    label_matcher_clear(&matcher);
    stack_sums_clear(&sums);
    return selection;
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    struct store *store = selection->store;
    g_mutex_lock(&store->lock);
    for (unsigned i = 0; i < selection->stacks->len; i++)
        catalog_release_stack(&store->catalog, selection_stack(selection, i)->stack);
    for (unsigned i = 0; i < selection->labels->len; i++) {
        const struct selected_labels *labels = selection_labels(selection, i);
        if (!labels->id)
            continue;
        catalog_release_labels(&store->catalog, labels->id);
        catalog_release_frame(&store->catalog, labels->root_frame);
    }
    catalog_release_frame(&store->catalog, selection->trimmed_frame);
    g_mutex_unlock(&store->lock);
    g_mutex_unlock(&store->reading);
    g_array_unref(selection->labels);
    g_array_unref(selection->stacks);
    g_free(selection);
}

size_t selection_frames(const struct selection *selection, const struct selected_stack *stack,
                        bool is_trimmed, uint32_t *frames)
{
    size_t depth = 0;
    if (is_trimmed || !stack->stack)
        frames[depth++] = selection->trimmed_frame;
    depth += catalog_stack_frames(&selection->store->catalog, stack->stack, frames + depth);
    uint32_t root = selection_labels(selection, stack->labels)->root_frame;
    if (root)
        frames[depth++] = root;
    return depth;
}
