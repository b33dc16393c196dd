#include "exporter/process_list.h"

#include "bpf/clock.h"
#include "exporter/json_text.h"

static json_t *text_or_null(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    return valid ? json_string(valid) : json_null();
}

static json_t *last_error(const struct process_outcomes *process)
{
    if (!process->last_failure)
        return json_null();
    return json_pack("{s:s, s:o, s:o}", "reason", unwind_failure_name(process->last_failure),
                     "file", text_or_null(process->last_failure_file), "offset",
                     process->last_failure_file
                         ? json_integer((json_int_t)process->last_failure_offset)
                         : json_null());
}

static json_t *labels_of(const struct process_outcomes *process, const struct label_schema *schema)
{
    json_t *labels = json_pack("{s:I}", "uid", (json_int_t)process->uid);
    for (enum label label = 0; label < label_schema_end(schema); label++)
        if (process->labels[label] || label == LABEL_EXE)
            json_object_set_new(labels, label_name(schema, label),
                                text_or_null(process->labels[label]));
    return labels;
}

static json_t *describe(const struct process_outcomes *process, const struct label_schema *schema)
{
    const struct tally *tally = &process->tally;
    json_t *samples = json_object();
    for (enum walk_state outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        json_object_set_new(samples, outcome_name(outcome),
                            json_integer((json_int_t)tally->samples[outcome]));
    json_t *failures = json_object();
    for (enum unwind_failure failure = FAILURE_NONE; failure != FAILURE_COUNT; failure++)
        if (tally->failures[failure])
            json_object_set_new(failures, unwind_failure_name(failure),
                                json_integer((json_int_t)tally->failures[failure]));
    /* clang-format off */
    return json_pack("{s:I, s:s, s:o, s:o, s:o, s:o, s:I}",
        "pid", (json_int_t)process->pid,
        "runtime", runtime_name(process->runtime),
        "labels", labels_of(process, schema),
        "samples", samples,
        "failures", failures,
        "last_error", last_error(process),
        "last_sample", (json_int_t)((tally->last_sample_ns + wall_offset_ns()) / SECOND_NS));
    /* clang-format on */
}

GBytes *process_list_write(struct outcomes *outcomes, const struct label_schema *schema)
{
    g_autoptr(GArray) processes = outcomes_processes(outcomes);
    GString *text = g_string_new("[");
    for (unsigned i = 0; i < processes->len; i++)
        json_text_append_element(
            text, describe(&g_array_index(processes, struct process_outcomes, i), schema));
    return g_string_free_to_bytes(g_string_append(text, "\n]\n"));
}
