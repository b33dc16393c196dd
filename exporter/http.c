#include "exporter/http.h"

#include <microhttpd.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bpf/error.h"
#include "exporter/listener.h"

#define MAX_CONNECTIONS 1024
#define MAX_QUERY_KEYS 64
#define IDLE_TIMEOUT_SECONDS 90
#define FAREWELL_NS (500 * MILLISECOND_NS)

struct listener {
    int fd; /* until the daemon takes it over */
    struct MHD_Daemon *daemon;
};

struct http_server {
    const struct http_options *options;
    struct routes *routes;
    int stop_fd;
    atomic_uint unanswered;
    GArray *listeners;
};

bool http_options_check(const struct http_options *options, GError **error)
{
    for (unsigned i = 0; i < options->addresses->len; i++) {
        const struct listen_address *address =
            &g_array_index(options->addresses, struct listen_address, i);
        if (listen_address_is_local(address) || options->access.allow_unauthenticated)
            continue;
        g_autofree char *text = listen_address_text(address);
        return FAIL(error,
                    "--web.listen-address: %s would show every process's stacks to the network; "
                    "if that is meant, add --web.allow-unauthenticated",
                    text);
    }
    return true;
}

struct query_reader {
    struct request *request;
    struct query_pair pairs[MAX_QUERY_KEYS];
};

static enum MHD_Result read_pair(void *context, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                 const char *key, size_t key_size, const char *value,
                                 size_t value_size)
{
    struct query_reader *reader = context;
    struct request *request = reader->request;
    value = value ? value : "";
    for (size_t i = 0; i < request->query_count; i++)
        if (g_str_equal(reader->pairs[i].key, key))
            return MHD_YES; /* scrapers repeat `seconds`; as in Go, the first counts */
    if (strlen(key) != key_size || strlen(value) != value_size)
        request->problem = "the query holds a NUL byte";
    else if (request->query_count == MAX_QUERY_KEYS)
        request->problem = "the query has more than " G_STRINGIFY(MAX_QUERY_KEYS) " keys";
    else if (*key || *value)
        reader->pairs[request->query_count++] = (struct query_pair){key, value};
    return request->problem ? MHD_NO : MHD_YES;
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct reply reply)
{
    g_auto(GStrv) headers = reply.headers;
    size_t size = 0;
    void *data = g_bytes_unref_to_data(reply.body, &size);
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(size, data, g_free);
    if (!response) {
        g_free(data);
        return MHD_NO;
    }
    MHD_add_response_header(response, "Content-Type", reply.content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (reply.status != MHD_HTTP_OK) /* or pprof would not show the text */
        MHD_add_response_header(response, "X-Go-Pprof", "1");
    if (reply.status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "5");
    if (reply.status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    for (char **header = headers; header && *header; header += 2)
        MHD_add_response_header(response, header[0], header[1]);
    enum MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version G_GNUC_UNUSED,
                              const char *upload G_GNUC_UNUSED, size_t *upload_size, void **state)
{
    struct http_server *server = context;
    /* Replying to the first call would turn keep-alive off. */
    if (!*state || *upload_size) {
        server->unanswered += !*state;
        *state = *state ? *state : g_new0(struct reply, 1);
        *upload_size = 0;
        return MHD_YES;
    }
    struct query_reader reader;
    struct request request = {
        .query = reader.pairs,
        .host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
        .authorization = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization"),
        .is_head = g_str_equal(method, "HEAD"),
        .socket_fd =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .stop_fd = server->stop_fd,
    };
    reader.request = &request;
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, read_pair, &reader);
    struct reply *reply = *state;
    *reply = routes_serve(server->routes, method, path, &request);
    return reply->status ? send_reply(connection, *reply) : MHD_NO;
}

static void finish(void *context, struct MHD_Connection *connection G_GNUC_UNUSED, void **state,
                   enum MHD_RequestTerminationCode how)
{
    struct http_server *server = context;
    g_autofree struct reply *reply = g_steal_pointer(state);
    if (reply && reply->settle)
        reply->settle(reply->context, how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    server->unanswered -= reply != NULL;
}

G_GNUC_PRINTF(2, 0)
static void log_library(void *context G_GNUC_UNUSED, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_debug("http: %s", g_strchomp(text));
}

struct http_server *http_server_new(struct http_options *options, GError **error)
{
    struct http_server *server = g_new0(struct http_server, 1);
    server->options = options;
    server->stop_fd = eventfd(0, EFD_CLOEXEC);
    server->listeners = g_array_new(false, false, sizeof(struct listener));
    for (unsigned i = 0; server && i < options->addresses->len; i++) {
        struct listener listener = {
            listen_address_open(&g_array_index(options->addresses, struct listen_address, i),
                                error),
            NULL};
        if (listener.fd < 0)
            g_clear_pointer(&server, http_server_free);
        else
            g_array_append_val(server->listeners, listener);
    }
    return server;
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    eventfd_write(server->stop_fd, 1);
    for (int64_t until = now_ns() + FAREWELL_NS; server->unanswered && now_ns() < until;)
        g_usleep(1000);
    for (unsigned i = 0; i < server->listeners->len; i++) {
        const struct listener *listener = &g_array_index(server->listeners, struct listener, i);
        if (listener->daemon)
            MHD_stop_daemon(listener->daemon);
        else
            close(listener->fd);
    }
    g_array_unref(server->listeners);
    close(server->stop_fd);
    g_free(server);
}

bool http_server_start(struct http_server *server, struct routes *routes, GError **error)
{
    server->routes = routes;
    for (unsigned i = 0; i < server->listeners->len; i++) {
        struct listener *listener = &g_array_index(server->listeners, struct listener, i);
        g_autofree char *address = listen_address_text(
            &g_array_index(server->options->addresses, struct listen_address, i));
        /* clang-format off */
        listener->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                MHD_USE_ERROR_LOG,
            0, NULL, NULL, handle, server,
            MHD_OPTION_EXTERNAL_LOGGER, log_library, NULL,
            MHD_OPTION_LISTEN_SOCKET, listener->fd,
            MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
            MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_SECONDS,
            MHD_OPTION_NOTIFY_COMPLETED, finish, server,
            MHD_OPTION_END);
        /* clang-format on */
        if (!listener->daemon)
            return FAIL(error, "cannot serve HTTP on %s; --log.level=debug shows why", address);
        g_info("listening on http://%s", address);
    }
    return true;
}
