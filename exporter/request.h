/* What a handler sees of HTTP. Each connection has its own thread, so a handler may wait. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct query_pair {
    const char *key, *value;
};

struct request {
    const struct query_pair *query; /* in order, each key once */
    size_t query_count;
    const char *problem;              /* why the query could not be read, or NULL */
    const char *host, *authorization; /* NULL if absent */
    bool is_head, is_tls;
    bool is_private; /* it came through a socket file that not every user may open */
    int socket_fd;
    int stop_fd; /* readable once the daemon is stopping */
    int64_t waited_ns;
};

struct reply {
    unsigned status; /* 0: the client has gone */
    const char *content_type;
    GBytes *body;
    GStrv headers; /* further names and values, in turn; may be NULL */

    /* If set, it is called once, on the connection's thread and while its socket is open, when the
     * last byte has been written or never will be. It may wait. */
    void (*settle)(void *context, bool was_written);
    void *context;
};

#define TEXT_CONTENT "text/plain; charset=utf-8"

/* One line of text. What it quotes of the client's words is made printable. */
G_GNUC_PRINTF(2, 3) struct reply reply_text(unsigned status, const char *format, ...);

enum wait_result { WAIT_DONE, WAIT_CLIENT_GONE, WAIT_STOPPING };

enum wait_result request_wait(struct request *request, int64_t until_ns);
