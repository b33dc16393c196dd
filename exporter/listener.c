#include "exporter/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "bpf/error.h"
#include "exporter/quantity.h"

#define UNIX_PREFIX "unix:"
#define FIRST_ACTIVATED_FD 3

static bool has_ipv6(void)
{
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && !close(fd);
}

static void add_once(GArray *addresses, const void *socket, socklen_t length)
{
    struct listen_address address = {.length = length};
    memcpy(&address.socket, socket, length);
    for (unsigned i = 0; i < addresses->len; i++) {
        const struct listen_address *other = &g_array_index(addresses, struct listen_address, i);
        if (other->length == length && !memcmp((const char *)&other->socket, socket, length))
            return;
    }
    g_array_append_val(addresses, address);
}

static bool parse_path(const char *path, GArray *addresses, GError **error)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    if (!*path || g_strlcpy(local.sun_path, path, sizeof local.sun_path) >= sizeof local.sun_path)
        return FAIL(error, "a socket's path must have 1 to %zu bytes", sizeof local.sun_path - 1);
    add_once(addresses, &local, sizeof local);
    return true;
}

bool listen_address_parse(const char *text, GArray *addresses, GError **error)
{
    if (g_str_has_prefix(text, UNIX_PREFIX))
        return parse_path(text + strlen(UNIX_PREFIX), addresses, error);
    const char *colon = strrchr(text, ':');
    bool bracketed = colon && text[0] == '[' && colon > text && colon[-1] == ']';
    if (!colon || (!bracketed && strchr(text, ':') != colon))
        return FAIL(error, "'%s' is not HOST:PORT, :PORT, [::1]:PORT or unix:PATH", text);
    uint64_t port = 0;
    if (!parse_integer(colon + 1, 0, UINT16_MAX, &port, error))
        return false;

    g_autofree char *host = bracketed ? g_strndup(text + 1, (size_t)(colon - text) - 2)
                                      : g_strndup(text, (size_t)(colon - text));
    const char *everywhere = has_ipv6() ? "::" : "0.0.0.0";
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *results = NULL;
    int status = getaddrinfo(*host ? host : everywhere, colon + 1, &hints, &results);
    if (status)
        return FAIL(error, "cannot resolve '%s': %s", host, gai_strerror(status));
    /* As Go's servers do, a name that has several addresses stands for its first IPv4 one. */
    const struct addrinfo *chosen = results;
    for (const struct addrinfo *found = results; found; found = found->ai_next)
        if (found->ai_family == AF_INET && chosen->ai_family != AF_INET)
            chosen = found;
    if (chosen)
        add_once(addresses, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(results);
    return true;
}

static bool has_option(int fd, int option, int wanted)
{
    int value = 0;
    socklen_t size = sizeof value;
    return !getsockopt(fd, SOL_SOCKET, option, &value, &size) && value == wanted;
}

static uint64_t number_in_environment(const char *name)
{
    const char *text = g_getenv(name);
    uint64_t number = 0;
    return text && parse_integer(text, 1, INT32_MAX, &number, NULL) ? number : 0;
}

bool listen_addresses_inherit(GArray *addresses, GError **error)
{
    int count = (int)number_in_environment("LISTEN_FDS");
    if (!count || number_in_environment("LISTEN_PID") != (uint64_t)getpid())
        return FAIL(error, "no socket was passed to this process; start it from a socket unit");
    for (int fd = FIRST_ACTIVATED_FD; fd - FIRST_ACTIVATED_FD < count; fd++) {
        struct listen_address address = {.length = sizeof address.socket, .activated_fd = fd};
        if (!has_option(fd, SO_TYPE, SOCK_STREAM) || !has_option(fd, SO_ACCEPTCONN, 1) ||
            getsockname(fd, (void *)&address.socket, &address.length))
            return FAIL(error,
                        "descriptor %d is not a listening stream socket; the socket unit needs "
                        "ListenStream= and Accept=no",
                        fd);
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        fcntl(fd, F_SETFL, O_NONBLOCK);
        g_array_append_val(addresses, address);
    }
    return true;
}

/* NULL unless it is a Unix socket; empty for one in the abstract namespace. */
static const char *path_of(const struct listen_address *address)
{
    const struct sockaddr_un *local = (const void *)&address->socket;
    return local->sun_family == AF_UNIX ? local->sun_path : NULL;
}

bool listen_address_is_local(const struct listen_address *address)
{
    const struct sockaddr_in *v4 = (const void *)&address->socket;
    const struct sockaddr_in6 *v6 = (const void *)&address->socket;
    if (address->socket.ss_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (address->socket.ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
    return path_of(address);
}

bool listen_address_is_private(const struct listen_address *address)
{
    const char *path = path_of(address);
    struct stat status;
    return path && !stat(path, &status) && S_ISSOCK(status.st_mode) && !(status.st_mode & S_IWOTH);
}

char *listen_address_text(const struct listen_address *address)
{
    const char *path = path_of(address);
    if (path)
        return *path ? g_strconcat(UNIX_PREFIX, path, NULL)
                     : g_strconcat(UNIX_PREFIX "@", path + 1, NULL);
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    getnameinfo((const void *)&address->socket, address->length, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(address->socket.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

/* A killed daemon leaves its socket's file behind. Any other file, or a live socket, stays. */
static void remove_if_stale(const struct listen_address *address)
{
    struct stat status;
    if (lstat(path_of(address), &status) || !S_ISSOCK(status.st_mode))
        return;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return;
    if (connect(fd, (const void *)&address->socket, address->length) && errno == ECONNREFUSED)
        unlink(path_of(address));
    close(fd);
}

static bool bind_path(int fd, const struct listen_address *address)
{
    remove_if_stale(address);
    mode_t mask = umask(0117);
    bool is_bound = !bind(fd, (const void *)&address->socket, address->length);
    umask(mask);
    return is_bound;
}

static bool bind_port(int fd, struct listen_address *address)
{
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->socket.ss_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return !bind(fd, (const void *)&address->socket, address->length) &&
           !getsockname(fd, (void *)&address->socket, &address->length);
}

int listen_address_open(struct listen_address *address, gid_t group, GError **error)
{
    if (address->activated_fd)
        return address->activated_fd;
    const char *path = path_of(address);
    const char *remedy = "Choose another with --web.listen-address";
    int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (path ? bind_path(fd, address) : bind_port(fd, address))) {
        if (path && group != ANY_GROUP && lchown(path, (uid_t)-1, group))
            remedy = "--web.socket-group must be one of this user's groups";
        else if (!listen(fd, SOMAXCONN))
            return fd;
    }
    const char *cause = g_strerror(errno);
    g_autofree char *text = listen_address_text(address);
    (void)FAIL(error, "cannot listen on %s: %s. %s", text, cause, remedy);
    if (fd >= 0)
        close(fd);
    return -1;
}

void listen_address_release(const struct listen_address *address)
{
    if (path_of(address) && !address->activated_fd)
        remove_if_stale(address);
}
