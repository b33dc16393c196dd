#include "exporter/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include "bpf/error.h"
#include "exporter/quantity.h"

static bool has_ipv6(void)
{
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && !close(fd);
}

static void add_once(GArray *addresses, const struct addrinfo *found)
{
    struct listen_address address = {.length = found->ai_addrlen};
    memcpy(&address.socket, found->ai_addr, found->ai_addrlen);
    for (unsigned i = 0; i < addresses->len; i++) {
        const struct listen_address *other = &g_array_index(addresses, struct listen_address, i);
        if (other->length == address.length &&
            !memcmp((const char *)&other->socket, found->ai_addr, address.length))
            return;
    }
    g_array_append_val(addresses, address);
}

bool listen_address_parse(const char *text, GArray *addresses, GError **error)
{
    const char *colon = strrchr(text, ':');
    bool bracketed = colon && text[0] == '[' && colon > text && colon[-1] == ']';
    if (!colon || (!bracketed && strchr(text, ':') != colon))
        return FAIL(error, "'%s' is not HOST:PORT, :PORT or [::1]:PORT", text);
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
        add_once(addresses, chosen);
    freeaddrinfo(results);
    return true;
}

bool listen_address_is_local(const struct listen_address *address)
{
    const struct sockaddr_in *v4 = (const void *)&address->socket;
    const struct sockaddr_in6 *v6 = (const void *)&address->socket;
    if (address->socket.ss_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

char *listen_address_text(const struct listen_address *address)
{
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    getnameinfo((const void *)&address->socket, address->length, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(address->socket.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

int listen_address_open(struct listen_address *address, GError **error)
{
    int yes = 1;
    int no = 0;
    int fd = socket(address->socket.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
        if (address->socket.ss_family == AF_INET6)
            setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
        if (!bind(fd, (const void *)&address->socket, address->length) && !listen(fd, SOMAXCONN) &&
            !getsockname(fd, (void *)&address->socket, &address->length))
            return fd;
    }
    const char *cause = g_strerror(errno);
    g_autofree char *text = listen_address_text(address);
    (void)FAIL(error, "cannot listen on %s: %s. Choose another with --web.listen-address", text,
               cause);
    if (fd >= 0)
        close(fd);
    return -1;
}
