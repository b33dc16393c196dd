#include "exporter/stop.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>

#include "bpf/clock.h"

static sigset_t stop_signals;

void stop_block_signals(void)
{
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    signal(SIGPIPE, SIG_IGN);
}

bool stop_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

int stop_wait_until(int64_t time_ns)
{
    int received = 0;
    do {
        int64_t left_ns = time_ns - now_ns();
        struct timespec left = timespec_from_ns(MAX(left_ns, 0));
        received = sigtimedwait(&stop_signals, NULL, &left);
    } while (received < 0 && errno == EINTR);
    return MAX(received, 0);
}
