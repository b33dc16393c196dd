#include "exporter/profile/budget.h"

#include "aggregate/store/stack_sums.h"

#define CLOSING_BYTES 2048 /* for comments, and the sample that takes what no other has */
#define SAMPLE_BYTES 24    /* about the least that a sample with labels takes */
#define BYTES_PER_FRAME 2  /* about the least that a frame adds to a sample */
#define NUMBER_SLACK_BYTES                                                                         \
    32 /* a sample's count and IDs may be longer when it is written for good */
#define MAX_PIECES ((MAX_STACK_DEPTH + PIECE_FRAMES - 1) / PIECE_FRAMES)

struct trimmer {
    struct selection *selection;
    const struct catalog *catalog;
    struct encoder *encoder;
    struct budget limit;  /* less what is set aside */
    size_t samples;       /* written */
    uint32_t first_group; /* the labels from here on are those of groups */
    uint32_t *groups;     /* of each of the selection's own label sets */
    uint64_t unwritten, trimmed;
    struct stack_sums cut[MAX_PIECES]; /* by their length in pieces */
};

/* A group is a service under one root frame. It has the labels that all its members agree on. */
static void find_groups(struct trimmer *trimmer)
{
    struct selection *selection = trimmer->selection;
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    trimmer->first_group = selection->labels->len;
    trimmer->groups = g_new(uint32_t, trimmer->first_group);
    for (uint32_t i = 0; i < trimmer->first_group; i++) {
        struct selected_labels own = *selection_labels(selection, i);
        void *key = GSIZE_TO_POINTER(
            hash_mix((uint64_t)own.root_frame << 32, own.set.values[LABEL_SERVICE]));
        uint32_t group = GPOINTER_TO_UINT(g_hash_table_lookup(known, key));
        if (!group) {
            group = selection->labels->len;
            own.id = 0;
            g_array_append_val(selection->labels, own);
            g_hash_table_insert(known, key, GUINT_TO_POINTER(group));
        }
        uint32_t *shared = selection_labels(selection, group)->set.values;
        for (enum label label = 0; label < LABEL_COUNT; label++)
            shared[label] = shared[label] == own.set.values[label] ? shared[label] : 0;
        trimmer->groups[i] = group;
    }
}

static void write_stack(struct trimmer *trimmer, const struct selected_stack *stack,
                        bool is_trimmed)
{
    trimmer->encoder->write(trimmer->encoder, stack, is_trimmed);
    trimmer->samples++;
}

static bool is_within(const struct trimmer *trimmer, struct budget budget)
{
    return trimmer->samples <= budget.samples && trimmer->encoder->bytes <= budget.bytes;
}

/* Writes all the stacks if they fit. If not, it keeps those that leave a quarter of the budget for
 * the rest, and more where there are many groups. Returns how many it kept. */
static size_t write_whole(struct trimmer *trimmer)
{
    const struct selection *selection = trimmer->selection;
    struct encoder *encoder = trimmer->encoder;
    double groups = selection->labels->len - trimmer->first_group;
    double share = MAX(0.75 - 2 * groups / (double)trimmer->limit.samples, 0);
    struct budget modest = {(size_t)(share * (double)trimmer->limit.samples),
                            (size_t)(share * (double)trimmer->limit.bytes)};
    struct budget limit = selection->stacks->len > trimmer->limit.samples ? modest : trimmer->limit;
    size_t marked = 0;
    encoder->mark(encoder);
    while (trimmer->samples < selection->stacks->len && is_within(trimmer, limit)) {
        write_stack(trimmer, selection_stack(selection, trimmer->samples), false);
        if (is_within(trimmer, modest)) {
            encoder->mark(encoder);
            marked = trimmer->samples;
        }
    }
    if (!is_within(trimmer, trimmer->limit) || trimmer->samples < selection->stacks->len) {
        encoder->rewind(encoder);
        trimmer->samples = marked;
    }
    return trimmer->samples;
}

/* Writes the stack if that takes no more than `max_bytes`, and returns how many it took. */
static size_t try_write(struct trimmer *trimmer, const struct selected_stack *stack,
                        size_t max_bytes)
{
    struct encoder *encoder = trimmer->encoder;
    encoder->mark(encoder);
    size_t before = encoder->bytes;
    encoder->futile_bytes = stack->stack ? before + max_bytes : SIZE_MAX;
    encoder->write(encoder, stack, true);
    encoder->futile_bytes = SIZE_MAX;
    if (encoder->bytes - before > max_bytes)
        encoder->rewind(encoder);
    return encoder->bytes - before;
}

static size_t spare_bytes(const struct trimmer *trimmer)
{
    return trimmer->limit.bytes - MIN(trimmer->limit.bytes, trimmer->encoder->bytes);
}

/* Each group may need a sample for what is cut back to nothing, so room is set aside for that. */
static void set_room_aside(struct trimmer *trimmer)
{
    struct encoder *encoder = trimmer->encoder;
    for (uint32_t group = trimmer->first_group; group < trimmer->selection->labels->len; group++) {
        size_t bytes = try_write(trimmer, &(struct selected_stack){group}, SIZE_MAX);
        encoder->rewind(encoder);
        trimmer->limit.bytes -= MIN(trimmer->limit.bytes, bytes + NUMBER_SLACK_BYTES);
        trimmer->limit.samples -= trimmer->limit.samples > 0;
    }
}

static uint32_t callers_of(const struct trimmer *trimmer, uint32_t stack)
{
    return stack ? catalog_piece(trimmer->catalog, stack)->callers : 0;
}

/* Each step along a chain misses the cache, so the stacks to come are each taken a step further. */
static void prefetch_chains(const struct trimmer *trimmer, size_t index)
{
    enum { STEPS = 5, STRIDE = 3 };
    const struct selection *selection = trimmer->selection;
    for (size_t steps = 0; steps < STEPS && index + STEPS * (size_t)STRIDE < selection->stacks->len;
         steps++) {
        uint32_t piece = selection_stack(selection, index + (STEPS - steps) * STRIDE)->stack;
        for (size_t i = 0; i < steps; i++)
            piece = callers_of(trimmer, piece);
        __builtin_prefetch(catalog_piece(trimmer->catalog, piece));
    }
}

static void cut_first_piece(struct trimmer *trimmer, const struct selected_stack *stack)
{
    struct selected_stack cut = {trimmer->groups[stack->labels], callers_of(trimmer, stack->stack),
                                 stack->count, 0};
    size_t pieces = 0;
    for (uint32_t piece = cut.stack; piece; piece = callers_of(trimmer, piece))
        pieces++;
    stack_sums_add(&trimmer->cut[pieces], cut, SIZE_MAX);
    trimmer->unwritten += stack->count;
}

/* A stack may take as large a share of what is left of the budget as it has of the weight that is
 * left to write. So the budget holds however many come after it. */
static void write_or_cut(struct trimmer *trimmer, struct selected_stack stack, size_t pieces)
{
    double share = (double)stack.count / (double)trimmer->unwritten;
    size_t spare_samples = trimmer->limit.samples - MIN(trimmer->limit.samples, trimmer->samples);
    size_t max_bytes = (size_t)(share * (double)spare_bytes(trimmer));
    if (share * (double)spare_samples >= 1 &&
        max_bytes > SAMPLE_BYTES + pieces * PIECE_FRAMES * BYTES_PER_FRAME &&
        try_write(trimmer, &stack, max_bytes)) {
        trimmer->samples++;
        trimmer->unwritten -= stack.count;
    } else {
        stack.stack = callers_of(trimmer, stack.stack);
        stack_sums_add(&trimmer->cut[pieces - 1], stack, SIZE_MAX);
    }
}

static void write_roots(struct trimmer *trimmer)
{
    const struct stack_sums *roots = &trimmer->cut[0];
    for (uint32_t i = 0; i < roots->count && trimmer->samples + 1 < trimmer->limit.samples; i++) {
        if (try_write(trimmer, &roots->stacks[i], spare_bytes(trimmer))) {
            trimmer->samples++;
            trimmer->unwritten -= roots->stacks[i].count;
        }
    }
    if (!trimmer->unwritten)
        return;
    struct selected_stack nameless = {trimmer->selection->labels->len, 0, trimmer->unwritten, 0};
    g_array_append_vals(trimmer->selection->labels, &(struct selected_labels){0}, 1);
    write_stack(trimmer, &nameless, true);
}

static void write_trimmed(struct trimmer *trimmer, size_t first)
{
    const struct selection *selection = trimmer->selection;
    for (size_t i = first; i < selection->stacks->len; i++) {
        prefetch_chains(trimmer, i);
        cut_first_piece(trimmer, selection_stack(selection, i));
    }
    trimmer->trimmed = trimmer->unwritten;

    struct budget whole = trimmer->limit;
    set_room_aside(trimmer);
    trimmer->limit.samples -= trimmer->limit.samples > 0; /* for the nameless one */
    for (size_t pieces = MAX_PIECES - 1; pieces > 0; pieces--) {
        const struct stack_sums *sums = &trimmer->cut[pieces];
        for (uint32_t i = 0; i < sums->count; i++) {
            __builtin_prefetch(
                catalog_piece(trimmer->catalog, sums->stacks[MIN(i + 8, sums->count - 1)].stack));
            write_or_cut(trimmer, sums->stacks[i], pieces);
        }
        stack_sums_clear(&trimmer->cut[pieces]);
    }
    trimmer->limit = whole;
    write_roots(trimmer);
    stack_sums_clear(&trimmer->cut[0]);
}

uint64_t budget_write(struct selection *selection, struct encoder *encoder, struct budget budget)
{
    struct trimmer trimmer = {selection,
                              &selection->store->catalog,
                              encoder,
                              {budget.samples, budget.bytes - CLOSING_BYTES}};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&selection->store->lock);
    find_groups(&trimmer);
    size_t whole = write_whole(&trimmer);
    if (whole < selection->stacks->len)
        write_trimmed(&trimmer, whole);
    g_free(trimmer.groups);
    return trimmer.trimmed;
}
