#include "exporter/request.h"

#include <poll.h>

#include "bpf/clock.h"
#include "exporter/log.h"

struct reply reply_text(unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = printable_text(raw);
    char *line = g_strconcat(printable, "\n", NULL);
    return (struct reply){status, TEXT_CONTENT, g_bytes_new_take(line, strlen(line))};
}

enum wait_result request_wait(struct request *request, int64_t until_ns)
{
    struct pollfd watched[] = {{request->socket_fd, POLLRDHUP, 0}, {request->stop_fd, POLLIN, 0}};
    int64_t began = now_ns();
    int64_t now = began;
    for (; now < until_ns && !watched[0].revents && !watched[1].revents; now = now_ns()) {
        /* The kernel may oversleep by a thousandth, so a long wait closes in on its end. */
        int64_t left = until_ns - now;
        struct timespec timeout = timespec_from_ns(left > SECOND_NS ? left - left / 100 : left);
        ppoll(watched, G_N_ELEMENTS(watched), &timeout, NULL);
    }
    request->waited_ns += now - began;
    if (watched[0].revents)
        return WAIT_CLIENT_GONE;
    return watched[1].revents ? WAIT_STOPPING : WAIT_DONE;
}
