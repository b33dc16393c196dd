#include "exporter/profile/delivery.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "bpf/clock.h"

#define PATIENCE_NS (60 * SECOND_NS)
#define CLOSING_BYTES                                                                              \
    32 /* TLS's farewell and a FIN follow the reply, and nobody waits for them                     \
        */

struct delivery delivery_begin(const struct request *request)
{
    struct pollfd socket = {request->socket_fd, POLLRDHUP, 0};
    return (struct delivery){request->socket_fd, request->stop_fd, poll(&socket, 1, 0) > 0};
}

static bool has_queued(int fd, unsigned long which)
{
    int bytes = 0;
    return !ioctl(fd, which, &bytes) && bytes > CLOSING_BYTES;
}

static int socket_option(int fd, int option)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

/* A Unix socket is reset only if something was unread. But some proxies end every TCP connection
 * with a reset, ahead of their last acknowledgement; so there, what was sent counts as read. */
static bool was_read_before_reset(const struct delivery *delivery, int error)
{
    int fd = delivery->socket_fd;
    if (socket_option(fd, SO_DOMAIN) == AF_UNIX)
        return false;
    return !has_queued(fd, error == ECONNRESET && !delivery->had_hung_up ? SIOCOUTQNSD : SIOCOUTQ);
}

bool delivery_await(const struct delivery *delivery)
{
    int fd = delivery->socket_fd;
    /* The next request brings the acknowledgement with it. */
    struct pollfd watched[] = {{fd, POLLIN, 0}, {delivery->stop_fd, POLLIN, 0}};
    int64_t until_ns = now_ns() + PATIENCE_NS;
    for (int wait_ms = 1; now_ns() < until_ns && !watched[1].revents;
         wait_ms = MIN(2 * wait_ms, 200)) {
        bool is_pending = has_queued(fd, SIOCOUTQ);
        int error = socket_option(fd, SO_ERROR);
        if (error)
            return was_read_before_reset(delivery, error);
        if (!is_pending)
            return true;
        if (watched[0].revents & POLLHUP) /* both ends have said that they are done */
            until_ns = MIN(until_ns, now_ns() + SECOND_NS);
        if (watched[0].revents)
            g_usleep((unsigned long)wait_ms * 1000);
        poll(watched, G_N_ELEMENTS(watched), wait_ms);
    }
    /* The period will be sent again, so what is queued must never arrive. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    shutdown(fd, SHUT_RDWR);
    return false;
}
