/* The labels of a sample: those built in, then those that the user configured. The schema drives
 * the store, the query filters, discovery and the profile. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_STRING_LENGTH 2048 /* Pyroscope's limit for a label's value */

#define BUILT_IN_LABELS(X)                                                                         \
    X(SERVICE, service, false)                                                                     \
    X(COMM, comm, false)                                                                           \
    X(EXE, exe, false)                                                                             \
    X(UNIT, unit, false)                                                                           \
    X(CONTAINER_ID, container_id, false)                                                           \
    X(NAMESPACE, namespace, false)                                                                 \
    X(POD, pod, false)                                                                             \
    X(CONTAINER, container, false)                                                                 \
    X(VERSION, version, false)                                                                     \
    X(THREAD, thread, false)                                                                       \
    X(PID, pid, true)                                                                              \
    X(UID, uid, true)                                                                              \
    X(TID, tid, true)                                                                              \
    X(CPU, cpu, true)

/* Pyroscope refuses a series of more than 30 labels, and adds some of its own. */
#define MAX_CONFIGURED_LABELS 10

enum label {
#define X(constant, name, is_numeric) LABEL_##constant,
    BUILT_IN_LABELS(X)
#undef X
        LABEL_CONFIGURED, /* the first of them */
    LABEL_COUNT = LABEL_CONFIGURED + MAX_CONFIGURED_LABELS
};

static inline bool label_is_numeric(enum label label)
{
    static const bool table[LABEL_COUNT] = {
#define X(constant, name, is_numeric) is_numeric,
        BUILT_IN_LABELS(X)
#undef X
    };
    return table[label];
}

/* All zeroes has the built-in labels alone. Immutable once the daemon has started. */
struct label_schema {
    unsigned configured_count;
    struct configured_label {
        char *name;
        char *text; /* its value, or the variable of a target's environment that holds it */
        bool is_from_environment;
    } configured[MAX_CONFIGURED_LABELS];
};

/* `assignment` is NAME=TEXT. `is_reserved` tells which other names are taken. */
bool label_schema_add(struct label_schema *schema, const char *assignment, bool is_from_environment,
                      bool (*is_reserved)(const char *name), GError **error);
void label_schema_clear(struct label_schema *schema);

static inline enum label label_schema_end(const struct label_schema *schema)
{
    return LABEL_CONFIGURED + schema->configured_count;
}

const char *label_name(const struct label_schema *schema, enum label label);

/* LABEL_COUNT if there is none of that name. */
enum label label_find(const struct label_schema *schema, const char *name);

/* All zeroes is an absent label. */
struct label_value {
    const char *text;
    uint32_t number_plus_one;
};

static inline struct label_value label_number(uint32_t number)
{
    return (struct label_value){.number_plus_one = number + 1};
}
