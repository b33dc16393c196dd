/* Bounds what clients can hold. While we wait for a client, to send its request or to read its
 * reply, its connection has a deadline and counts against a limit. Past either, the one that we
 * have waited for longest is cut, so a newcomer always finds room. Any thread may call these. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct connection_limits {
    unsigned count;     /* of all connections */
    size_t idle_bytes;  /* what those cost whose request has not arrived */
    size_t reply_bytes; /* of replies that are being sent */
    int64_t timeout_ns; /* for a whole request or reply: trickling does not extend it */
};

struct connections;
struct connection;

/* Starts a thread that keeps the deadlines. Close every connection before freeing. */
struct connections *connections_new(struct connection_limits limits);
void connections_free(struct connections *connections);

/* `fd` stays the caller's, and must stay open until connection_closed(). Cutting shuts it down. */
struct connection *connection_opened(struct connections *connections, int fd);
void connection_closed(struct connection *connection);

/* A connection starts out receiving, and goes round these three. */
void connection_serving(struct connection *connection);
void connection_sending(struct connection *connection, size_t reply_bytes);
void connection_receiving(struct connection *connection);
