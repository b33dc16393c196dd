/* The loop: divide the exporter's history into parcels, pull each, and store it.
 *
 * Most errors do not tell a store that is down from one that will never take this profile. So a
 * parcel that fails is only set aside: new ones go first, and it is tried ever more rarely until
 * the exporter no longer has it. */
#pragma once

#include "exporter/forward/options.h"

/* Returns on SIGTERM or SIGINT, or false if it cannot start or the exporter refuses --by. */
bool forwarder_run(const struct options *options, GError **error);
