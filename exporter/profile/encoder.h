/* A format that a selection can be written in. What has been written since the mark can be taken
 * back, so that a budget can be kept to the byte. */
#pragma once

#include "aggregate/store/selection.h"

struct encoder {
    size_t bytes;        /* uncompressed, so far */
    size_t futile_bytes; /* a write that looks like passing this may just set `bytes` beyond it */

    /* These three need the store's lock. `mark` may let go of it for a while. */
    void (*write)(struct encoder *encoder, const struct selected_stack *stack, bool is_trimmed);
    void (*mark)(struct encoder *encoder);
    void (*rewind)(struct encoder *encoder);

    /* Frees the encoder. `comments` is a list of strings. */
    GBytes *(*finish)(struct encoder *encoder, const GPtrArray *comments);
};
