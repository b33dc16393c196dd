/* The labels of a sample. This table drives the store, the query filters and the profile. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LABELS(X)                                                                                  \
    X(COMM, comm, false)                                                                           \
    X(EXE, exe, false)                                                                             \
    X(THREAD, thread, false)                                                                       \
    X(PID, pid, true)                                                                              \
    X(UID, uid, true)                                                                              \
    X(TID, tid, true)                                                                              \
    X(CPU, cpu, true)

enum label {
#define X(constant, name, is_numeric) LABEL_##constant,
    LABELS(X)
#undef X
        LABEL_COUNT
};

struct label_info {
    const char *name;
    bool is_numeric;
};

static inline struct label_info label_info(enum label label)
{
    static const struct label_info table[] = {
#define X(constant, name, is_numeric) {#name, is_numeric},
        LABELS(X)
#undef X
    };
    return table[label];
}

/* All zeroes is an absent label. */
struct label_value {
    const char *text;
    uint32_t number_plus_one;
};

static inline struct label_value label_number(uint32_t number)
{
    return (struct label_value){.number_plus_one = number + 1};
}
