/* Writes a selection as a gzipped pprof profile. Any thread; it takes the store's lock only for
 * short stretches, and compresses between them. */
#pragma once

#include "aggregate/store/selection.h"

/* `comments` is a list of strings. */
GBytes *pprof_write(const struct selection *selection, int64_t period_ns,
                    const GPtrArray *comments);
