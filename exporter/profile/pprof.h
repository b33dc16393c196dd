/* Writes a selection as a gzipped pprof profile. It compresses without the store's lock. */
#pragma once

#include "exporter/profile/encoder.h"
#include "exporter/profile/numbering.h"

#define NUMBERED_KINDS 4
#define TIMESTAMP_LABEL "timestamp"

/* It may be shared by all who write one store's selections. All zeroes is a new one. */
struct pprof_scratch {
    struct numbering numberings[NUMBERED_KINDS];
};

void pprof_scratch_clear(struct pprof_scratch *scratch);

struct pprof_options {
    int64_t period_ns;
    const struct label_schema *schema;
    bool show_interpreter;
    bool leaves_unresolved; /* unnamed frames get no line, if a server could name them */
};

struct encoder *pprof_encoder_new(const struct selection *selection, struct pprof_options options,
                                  struct pprof_scratch *scratch);
