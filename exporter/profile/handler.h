/* Answers /debug/pprof/profile, to any number of threads at once. */
#pragma once

#include "aggregate/collector.h"
#include "exporter/request.h"

#define MAX_PROFILE_REQUESTS 256

struct profile_handler {
    struct collector *collector;
    atomic_uint in_progress;
    GMutex
        writing; /* one reply is built at a time, which bounds the memory and CPU that it takes */
};

struct reply profile_handler_serve(struct profile_handler *handler, struct request *request);
