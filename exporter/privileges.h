/* What the daemon may do. Capabilities belong to a thread, so call these before starting any. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "bpf/sampler.h"

/* Nothing is gained by exec, and no core is dumped: it would hold secrets and copies of stacks. */
void privileges_confine(void);

/* Names whatever is missing. Programs that we start afterwards inherit none, unless we are root. */
bool privileges_check(const struct sampler_options *options, GError **error);

/* Once attached: gives up, for good, all that sampling does not go on using. */
bool privileges_drop(const struct sampler_options *options, GError **error);
