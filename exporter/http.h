/* The HTTP server: libmicrohttpd, with a thread for each connection. */
#pragma once

#include "exporter/routes.h"
#include "exporter/tls.h"

struct http_options {
    GArray *addresses; /* of struct listen_address */
    gid_t socket_group;
    struct tls_identity tls;
    struct access_policy access;
    int64_t timeout_ns;
    size_t memory_limit_bytes; /* the daemon's; idle and slow clients get shares of it */
};

/* Refuses an address that would show stacks to the network unasked, and a bad certificate. */
bool http_options_check(const struct http_options *options, GError **error);

struct http_server;

/* Binds, so that a port in use is reported before anything is loaded into the kernel. */
struct http_server *http_server_new(struct http_options *options, GError **error);

/* Waiting requests get a 503. */
void http_server_free(struct http_server *server);

/* `routes` must outlive the server. */
bool http_server_start(struct http_server *server, struct routes *routes, GError **error);
