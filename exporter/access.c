#include "exporter/access.h"

#include <gnutls/gnutls.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <unistd.h>

#include "exporter/quantity.h"

#define REMEDY "start the exporter with --web.bearer-token-file or --web.allow-unauthenticated"

static void copy_endpoint(const struct sockaddr_storage *from, uint32_t *address, uint16_t *port)
{
    const struct sockaddr_in *v4 = (const void *)from;
    const struct sockaddr_in6 *v6 = (const void *)from;
    *port = v4->sin_port;
    if (from->ss_family == AF_INET)
        memcpy(address, &v4->sin_addr, sizeof v4->sin_addr);
    else
        memcpy(address, &v6->sin6_addr, sizeof v6->sin6_addr);
}

/* Asks the kernel who owns the other end of a loopback connection. */
static bool find_tcp_peer(int fd, uid_t *user)
{
    struct sockaddr_storage ours = {0};
    struct sockaddr_storage theirs = {0};
    socklen_t length = sizeof ours;
    if (getsockname(fd, (void *)&ours, &length) || getpeername(fd, (void *)&theirs, &length))
        return false;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
        {.sdiag_family = (uint8_t)ours.ss_family,
         .sdiag_protocol = IPPROTO_TCP,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct inet_diag_sockid *id = &question.body.id;
    copy_endpoint(&theirs, id->idiag_src, &id->idiag_sport);
    copy_endpoint(&ours, id->idiag_dst, &id->idiag_dport);

    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = {0};
    int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (netlink < 0)
        return false;
    bool answered = send(netlink, &question, sizeof question, 0) == sizeof question &&
                    recv(netlink, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer;
    close(netlink);
    *user = answer.body.idiag_uid;
    /* A socket that its owner has closed reads as root's; and failing an exact match, the kernel
     * describes a listener on that port. */
    return answered && answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && answer.body.idiag_inode &&
           answer.body.id.idiag_dport == id->idiag_dport;
}

static bool find_peer_user(int fd, uid_t *user)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    /* For TCP the call succeeds, and names no user. */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.uid == (uid_t)-1)
        return find_tcp_peer(fd, user);
    *user = peer.uid;
    return true;
}

static bool is_trusted_user(uid_t user)
{
    const char *sudo_user = g_getenv("SUDO_UID");
    uint64_t number = 0;
    return user == 0 || user == getuid() ||
           (sudo_user && parse_integer(sudo_user, user, user, &number, NULL));
}

/* A web page can have its own name resolve to 127.0.0.1, and then read from us. */
static bool names_this_machine(const char *host)
{
    g_autofree char *name = host[0] == '[' ? g_strndup(host + 1, strcspn(host + 1, "]"))
                                           : g_strndup(host, strcspn(host, ":"));
    return g_hostname_is_ip_address(name) || !g_ascii_strcasecmp(name, "localhost") ||
           !g_ascii_strcasecmp(name, g_get_host_name());
}

/* Digests are compared, so the time taken tells nothing of the token, not even its length. */
static bool is_token(const char *token, const void *offered, size_t size)
{
    g_autofree char *ours = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
    g_autofree char *theirs = g_compute_checksum_for_data(G_CHECKSUM_SHA256, offered, size);
    return !gnutls_memcmp(ours, theirs, strlen(ours));
}

/* "Bearer TOKEN", or "Basic" with any user name and the token as its password. */
static bool carries_token(const char *token, const char *authorization)
{
    g_auto(GStrv) words = g_strsplit(authorization, " ", 2);
    if (g_strv_length(words) != 2)
        return false;
    const char *value = g_strstrip(words[1]);
    if (!g_ascii_strcasecmp(words[0], "Bearer"))
        return is_token(token, value, strlen(value));
    if (g_ascii_strcasecmp(words[0], "Basic"))
        return false;
    size_t size = 0;
    g_autofree uint8_t *pair = g_base64_decode(value, &size);
    const uint8_t *colon = memchr(pair, ':', size);
    return colon && is_token(token, colon + 1, size - (size_t)(colon + 1 - pair));
}

static bool check_token(const char *token, const struct request *request, struct reply *refusal)
{
    static const char *const challenges[] = {
        "WWW-Authenticate", "Basic realm=\"pprof_exporter\", charset=\"UTF-8\"", "WWW-Authenticate",
        "Bearer realm=\"pprof_exporter\"", NULL};
    if (request->authorization && carries_token(token, request->authorization))
        return true;
    *refusal = reply_text(401,
                          "%s: send the one in --web.bearer-token-file as a bearer token, or as "
                          "the password of any user name",
                          request->authorization ? "wrong token" : "no token");
    refusal->headers = g_strdupv((char **)challenges);
    return false;
}

static bool check_local_user(const struct request *request, enum exposure exposure,
                             struct reply *refusal)
{
    uid_t user = 0;
    if (request->host && !names_this_machine(request->host))
        *refusal = reply_text(403, "'%s' is not a name of this machine: use localhost, or " REMEDY,
                              request->host);
    else if (exposure == EXPOSES_STACKS && !find_peer_user(request->socket_fd, &user))
        *refusal = reply_text(403, "the kernel does not say who is asking: load its tcp_diag "
                                   "module, or " REMEDY);
    else if (!is_trusted_user(user))
        *refusal = reply_text(403, "only root and the user who started the exporter may see "
                                   "stacks: ask as one of them, or " REMEDY);
    else
        return true;
    return false;
}

bool access_check(const struct access_policy *policy, const struct request *request,
                  enum exposure exposure, struct reply *refusal)
{
    if (exposure == EXPOSES_HEALTH)
        return true;
    if (policy->token)
        return check_token(policy->token, request, refusal);
    return policy->allow_unauthenticated || request->is_private ||
           check_local_user(request, exposure, refusal);
}
