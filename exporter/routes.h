/* The paths that we serve, and what answers each. Any thread may call routes_serve(). */
#pragma once

#include "aggregate/collector.h"
#include "exporter/access.h"

struct routes;

/* `policy` and `collector` must outlive the routes. */
struct routes *routes_new(const struct access_policy *policy, struct collector *collector);
void routes_free(struct routes *routes);

struct reply routes_serve(struct routes *routes, const char *method, const char *path,
                          struct request *request);
