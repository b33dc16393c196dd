/* Who may see what. Stacks tell what other users' processes do, which the kernel keeps from them;
 * so a loopback port must not give them away, to a local user or to a page in a local browser. */
#pragma once

#include <sys/types.h>

#include "exporter/request.h"

struct access_policy {
    char *token; /* if set, it alone decides */
    bool allow_unauthenticated;
};

enum exposure {
    EXPOSES_HEALTH,
    EXPOSES_COUNTERS,
    EXPOSES_STACKS,
};

/* False if the request is refused; `refusal` then names the remedy. */
bool access_check(const struct access_policy *policy, const struct request *request,
                  enum exposure exposure, struct reply *refusal);
