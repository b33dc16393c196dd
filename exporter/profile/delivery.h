/* Whether a reply reached its client. Writing it proves little: the kernel takes megabytes at once,
 * and drops them if the client has gone. */
#pragma once

#include "exporter/request.h"

struct delivery {
    int socket_fd, stop_fd;
    bool had_hung_up; /* before the reply was written; it may still be reading */
};

/* To be called just before the reply is written. */
struct delivery delivery_begin(const struct request *request);

/* To be called once its last byte is written. Waits until the client's kernel has it, or never
 * will. */
bool delivery_await(const struct delivery *delivery);
