/* pprof_debuginfo [CACHE URLS]: the daemon's supervisor of DWARF readers. It gives up its
 * privileges and forks a reader for each order. It parses nothing itself, so no file can end it. */
#include <errno.h>
#include <grp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregate/debug_info/child/reader.h"

#define NOBODY 65534
#define MAX_FETCHED_BYTES "4294967296"

/* The cache is a directory of its own inside the one given, which thus need not be given away. */
static bool prepare_fetching(const char *directory, const char *urls)
{
    g_autofree char *cache = g_build_filename(directory, "debuginfod", NULL);
    g_setenv("DEBUGINFOD_URLS", urls, true);
    g_setenv("DEBUGINFOD_CACHE_PATH", cache, true);
    g_setenv("DEBUGINFOD_MAXSIZE", MAX_FETCHED_BYTES, false);
    if (g_mkdir_with_parents(directory, 0755) || (mkdir(cache, 0700) && errno != EEXIST))
        return false;
    return geteuid() || !lchown(cache, NOBODY, NOBODY);
}

static bool drop_privileges(void)
{
    if (!geteuid() && (setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY) ||
                       setresuid(NOBODY, NOBODY, NOBODY)))
        return false;
    cap_t none = cap_init();
    bool has_none = !cap_set_proc(none);
    cap_free(none);
    /* Others who run as this user must not reach the files that we are lent. */
    return has_none && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_DUMPABLE, 0);
}

static bool receive_order(struct order *order, int *fds)
{
    union order_control control;
    struct msghdr message = {.msg_iov = &(struct iovec){order, sizeof *order},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (recvmsg(SUPERVISOR_FD, &message, 0) != sizeof *order)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    return true;
}

static void supervise(void)
{
    pid_t supervisor = getpid();
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        struct order order;
        int fds[ORDER_FD_COUNT] = {-1, -1, -1};
        if (!receive_order(&order, fds))
            return;
        if (!fork()) {
            close(SUPERVISOR_FD);
            if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == supervisor)
                reader_run(&order, fds);
            _exit(0);
        }
        for (size_t i = 0; i < ORDER_FD_COUNT; i++)
            close(fds[i]);
    }
}

/* The daemon shows what is written to the socket as its own error. */
static int report(const char *problem)
{
    g_autofree char *text =
        problem ? g_strdup_printf("%s: %s", problem, g_strerror(errno)) : g_strdup("");
    if (send(SUPERVISOR_FD, text, strlen(text) + 1, MSG_NOSIGNAL) < 0) {
        g_printerr(DEBUG_INFO_PROGRAM
                   " is started by pprof_exporter, and is of no use by itself\n");
        return EXIT_FAILURE;
    }
    return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    /* If memory runs short, the kernel should take us before anything that we watch. */
    g_file_set_contents_full("/proc/self/oom_score_adj", "1000", -1, G_FILE_SET_CONTENTS_NONE, 0,
                             NULL);
    g_unsetenv("DEBUGINFOD_URLS");
    if (argc == 3 && !prepare_fetching(argv[1], argv[2]))
        return report("--symbols.debuginfod-cache: cannot use that directory");
    if (!drop_privileges())
        return report("cannot give up root, which takes CAP_SETUID and CAP_SETGID");
    if (report(NULL))
        return EXIT_FAILURE;
    supervise();
    return EXIT_SUCCESS;
}
