#include "exporter/profile/build.h"

#include "exporter/profile/budget.h"
#include "exporter/profile/folded.h"

static bool wants_scraper_budget(const struct query *query)
{
    if (query->budget != BUDGET_DEFAULT)
        return query->budget == BUDGET_ON;
    return !query->is_folded && (query->seconds_ns || query->cursor);
}

/* Half of the memory is for the selection and half for the body. Text is held twice, in strings
 * that grow by doubling; a profile is held compressed, but for its last quarter. */
static struct budget budget_for(const struct query *query, size_t spare_bytes)
{
    struct budget budget = {SIZE_MAX, query->is_folded ? spare_bytes / 6 : spare_bytes / 4 * 3};
    if (wants_scraper_budget(query))
        budget = (struct budget){SCRAPER_BUDGET.samples, MIN(SCRAPER_BUDGET.bytes, budget.bytes)};
    return budget;
}

GBytes *profile_build(struct profile_source source, const struct query *query,
                      struct time_range range, GPtrArray *comments)
{
    struct selection_options options = {query->filter, query->root, query->keeps_windows_apart,
                                        source.spare_bytes / 2 / SELECTED_STACK_BYTES};
    struct selection *selection = selection_new(source.store, range, &options);
    struct pprof_options pprof = {source.period_ns, query->schema, query->show_interpreter,
                                  query->leaves_unresolved};
    struct encoder *encoder = query->is_folded
                                  ? folded_encoder_new(selection, query->show_interpreter)
                                  : pprof_encoder_new(selection, pprof, source.scratch);
    struct budget budget = budget_for(query, source.spare_bytes);
    uint64_t trimmed = budget_write(selection, encoder, budget);

    if (range.from_ns < selection->oldest_ns) {
        g_autofree char *oldest = time_as_rfc3339(selection->oldest_ns);
        g_ptr_array_add(comments, g_strdup_printf("The history starts at %s.", oldest));
    }
    if (trimmed || selection->has_overflowed) {
        bool is_for_scrapers = budget.bytes == SCRAPER_BUDGET.bytes && !selection->has_overflowed;
        g_ptr_array_add(
            comments, g_strdup_printf("The lightest stacks are cut back to a caller and end in "
                                      "[trimmed], to stay within %s. Totals per service are exact.",
                                      is_for_scrapers ? "the size that stores accept; budget=off "
                                                        "keeps them whole"
                                                      : "--memory.limit"));
    }
    GBytes *body = encoder->finish(encoder, comments);
    selection_free(selection);
    return body;
}
