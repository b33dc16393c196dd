/* The daemon's end of protocol.h: it starts pprof_debuginfo, and has that start readers. */
#pragma once

#include "aggregate/binary/source_line.h"
#include "aggregate/debug_info/protocol.h"

struct supervisor {
    int fd; /* -1: there is none */
    pid_t pid;
};

/* `urls` may be NULL. To be called while the daemon still has the right to change user. */
bool supervisor_start(struct supervisor *supervisor, const char *urls, const char *cache,
                      GError **error);
void supervisor_stop(struct supervisor *supervisor);

/* The socket of a new reader, or -1. The descriptors stay the caller's; the second may be -1, or
 * both. It does not wait. */
int supervisor_order(const struct supervisor *supervisor, const struct order *order, int dwarf_fd,
                     int shared_fd);

/* Adds the lines of an answer's texts, or none if they are malformed. */
void answer_parse(const char *texts, size_t size, struct source_lines *lines);
