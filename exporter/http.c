#include "exporter/http.h"

#include <microhttpd.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bpf/error.h"
#include "exporter/connections.h"
#include "exporter/listener.h"

#define MAX_CONNECTIONS 2048
#define MAX_QUERY_KEYS 64
#define REQUEST_BYTES ((size_t)16 * 1024)
/* Below the size of a huge page, which the kernel might otherwise give to each thread. */
#define THREAD_STACK_BYTES ((size_t)512 * 1024)
#define FAREWELL_NS (500 * MILLISECOND_NS)

struct listener {
    struct http_server *server;
    const struct listen_address *address;
    bool is_private;
    int fd; /* until the daemon takes it over */
    struct MHD_Daemon *daemon;
};

struct http_server {
    const struct http_options *options;
    struct routes *routes;
    int stop_fd;
    atomic_uint unanswered;
    struct connections *connections;
    GArray *listeners;
};

bool http_options_check(const struct http_options *options, GError **error)
{
    for (unsigned i = 0; i < options->addresses->len; i++) {
        const struct listen_address *address =
            &g_array_index(options->addresses, struct listen_address, i);
        if (listen_address_is_local(address) || options->access.token ||
            options->access.allow_unauthenticated)
            continue;
        g_autofree char *text = listen_address_text(address);
        return FAIL(error,
                    "%s: %s would show every process's stacks to the network; add "
                    "--web.bearer-token-file or, if that is meant, --web.allow-unauthenticated",
                    address->activated_fd ? "--web.systemd-socket" : "--web.listen-address", text);
    }
    return tls_identity_check(&options->tls, error);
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

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static struct connection *tracked(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void track(void *context, struct MHD_Connection *connection, void **state,
                  enum MHD_ConnectionNotificationCode event)
{
    const struct http_server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *state = connection_opened(server->connections, socket_of(connection));
    else
        connection_closed(g_steal_pointer(state));
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct reply reply)
{
    g_auto(GStrv) headers = reply.headers;
    size_t size = 0;
    void *data = g_bytes_unref_to_data(reply.body, &size);
    connection_sending(tracked(connection), size);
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
    const struct listener *listener = context;
    struct http_server *server = listener->server;
    /* Replying to the first call would turn keep-alive off. */
    if (!*state || *upload_size) {
        server->unanswered += !*state;
        *state = *state ? *state : g_new0(struct reply, 1);
        *upload_size = 0;
        return MHD_YES;
    }
    connection_serving(tracked(connection));
    struct query_reader reader;
    struct request request = {
        .query = reader.pairs,
        .host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
        .authorization = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization"),
        .is_head = g_str_equal(method, "HEAD"),
        .is_tls = server->options->tls.key != NULL,
        .is_private = listener->is_private,
        .socket_fd = socket_of(connection),
        .stop_fd = server->stop_fd,
    };
    reader.request = &request;
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, read_pair, &reader);
    struct reply *reply = *state;
    *reply = routes_serve(server->routes, method, path, &request);
    return reply->status ? send_reply(connection, *reply) : MHD_NO;
}

/* Building a reply touches pages that an idle connection has no use for. */
static void release_stack_below(const void *frame)
{
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes))
        return;
    void *lowest = NULL;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    size_t page = (size_t)getpagesize();
    size_t unused_pages = ((uintptr_t)frame - (uintptr_t)lowest) / page - 1; /* one for this call */
    madvise(lowest, unused_pages * page, MADV_DONTNEED);
}

static void finish(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode how)
{
    struct http_server *server = context;
    g_autofree struct reply *reply = g_steal_pointer(state);
    if (reply && reply->settle)
        reply->settle(reply->context, how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    server->unanswered -= reply != NULL;
    connection_receiving(tracked(connection));
    if (how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        release_stack_below(__builtin_frame_address(0));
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
        struct listen_address *address =
            &g_array_index(options->addresses, struct listen_address, i);
        int fd = listen_address_open(address, options->socket_group, error);
        struct listener listener = {server, address, listen_address_is_private(address), fd};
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
        listen_address_release(listener->address);
    }
    connections_free(server->connections);
    g_array_unref(server->listeners);
    close(server->stop_fd);
    g_free(server);
}

/* Clients must leave descriptors for the files that samples need. */
static unsigned connection_limit(void)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    return (unsigned)MIN(MAX_CONNECTIONS, descriptors.rlim_cur / 2);
}

/* The library's own limit leaves room for connections that were cut and have yet to end. Its
 * timeout stays off: it counts only silence, and 0.9.75 spins through the last second of it. */
static bool start_listener(struct listener *listener, unsigned limit, GError **error)
{
    struct http_server *server = listener->server;
    const struct tls_identity *tls = &server->options->tls;
    struct MHD_OptionItem tls_options[] = {
        {tls->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, tls->key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, tls->certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    /* clang-format off */
    listener->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
            MHD_USE_ERROR_LOG | (tls->key ? MHD_USE_TLS : 0),
        0, NULL, NULL, handle, listener,
        MHD_OPTION_EXTERNAL_LOGGER, log_library, NULL,
        MHD_OPTION_LISTEN_SOCKET, listener->fd,
        MHD_OPTION_CONNECTION_LIMIT, limit + limit / 2,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_BYTES,
        MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, track, server,
        MHD_OPTION_NOTIFY_COMPLETED, finish, server,
        MHD_OPTION_ARRAY, tls_options,
        MHD_OPTION_END);
    /* clang-format on */
    g_autofree char *address = listen_address_text(listener->address);
    if (!listener->daemon)
        return FAIL(error, "cannot serve HTTP on %s; --log.level=debug shows why", address);
    const char *scheme = tls->key ? "https://" : "http://";
    g_info("listening on %s%s", listener->address->socket.ss_family == AF_UNIX ? "" : scheme,
           address);
    return true;
}

bool http_server_start(struct http_server *server, struct routes *routes, GError **error)
{
    struct connection_limits limits = {.count = connection_limit(),
                                       .idle_bytes = server->options->memory_limit_bytes / 4,
                                       .reply_bytes = server->options->memory_limit_bytes / 8,
                                       .timeout_ns = server->options->timeout_ns};
    server->routes = routes;
    server->connections = connections_new(limits);
    for (unsigned i = 0; i < server->listeners->len; i++)
        if (!start_listener(&g_array_index(server->listeners, struct listener, i), limits.count,
                            error))
            return false;
    return true;
}
