/* Writes a selection as a gzipped pprof profile. Any thread; it takes the store's lock only for
 * short stretches, and compresses between them. */
#pragma once

#include "aggregate/store/selection.h"

struct pprof_options {
    int64_t period_ns;
    bool show_interpreter;
    const GPtrArray *comments; /* of strings */
};

GBytes *pprof_write(const struct selection *selection, const struct pprof_options *options);
