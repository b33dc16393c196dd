/* Parca's WriteRaw and Pyroscope's Push, in their JSON forms. Threads may push at once. */
#pragma once

#include "exporter/forward/endpoint.h"
#include "exporter/forward/options.h"
#include "exporter/forward/parcel.h"

bool push_profile(struct endpoint *store, const struct options *options,
                  const struct parcel *parcel, GBytes *profile, GError **error);
