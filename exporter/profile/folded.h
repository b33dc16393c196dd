/* The text that flamegraph.pl and speedscope read: "root;caller;leaf COUNT" for each stack. */
#pragma once

#include "exporter/profile/encoder.h"

struct encoder *folded_encoder_new(const struct selection *selection, bool show_interpreter);
