#include "aggregate/debug_info/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aggregate/binary/demangle.h"
#include "bpf/error.h"

static int spawn(pid_t *pid, char *const *arguments, int socket)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, SUPERVISOR_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, SUPERVISOR_FD + 1);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID); /* away from root's terminal */
    int result = posix_spawn(pid, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

bool supervisor_start(struct supervisor *supervisor, const char *urls, const char *cache,
                      GError **error)
{
    *supervisor = (struct supervisor){-1, 0};
    g_autofree char *own = g_file_read_link("/proc/self/exe", error);
    int sockets[2];
    if (!own)
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        return FAIL(error, "cannot make a socket: %s", g_strerror(errno));
    g_autofree char *directory = g_path_get_dirname(own);
    g_autofree char *program = g_build_filename(directory, DEBUG_INFO_PROGRAM, NULL);
    char *const arguments[] = {program, urls ? (char *)cache : NULL, (char *)urls, NULL};
    int failure = spawn(&supervisor->pid, arguments, sockets[1]);
    close(sockets[1]);
    supervisor->fd = sockets[0];

    char report[256] = "it ended at once";
    if (!failure && recv(supervisor->fd, report, sizeof report - 1, 0) > 0 && !*report)
        return true;
    supervisor_stop(supervisor);
    return FAIL(error, "%s: %s", program, failure ? g_strerror(failure) : report);
}

void supervisor_stop(struct supervisor *supervisor)
{
    if (supervisor->fd >= 0)
        close(supervisor->fd);
    /* We may no longer have the right to kill it, so it is given a moment to see the close. */
    for (int i = 0; supervisor->pid && i < 500 && !waitpid(supervisor->pid, NULL, WNOHANG); i++)
        g_usleep(1000);
    *supervisor = (struct supervisor){-1, 0};
}

int supervisor_order(const struct supervisor *supervisor, const struct order *order, int dwarf_fd,
                     int shared_fd)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        return -1;
    const int fds[ORDER_FD_COUNT] = {sockets[1], dwarf_fd, shared_fd};
    size_t size = sizeof *fds * (1U + (dwarf_fd >= 0) + (shared_fd >= 0));
    union order_control control = {
        .header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), fds, size);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)order, sizeof *order},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(size)};
    bool is_sent = sendmsg(supervisor->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    close(sockets[1]);
    if (is_sent)
        return sockets[0];
    close(sockets[0]);
    return -1;
}

void answer_parse(const char *texts, size_t size, struct source_lines *lines)
{
    enum { NAME, FILE_NAME, LINE, FIRST_LINE, FIELD_COUNT };
    const char *end = texts + size;
    while (texts < end) {
        const char *fields[FIELD_COUNT];
        for (size_t i = 0; i < FIELD_COUNT; i++) {
            fields[i] = texts;
            texts = memchr(texts, 0, (size_t)(end - texts));
            if (!texts || lines->count == MAX_INLINE_DEPTH) {
                source_lines_clear(lines);
                return;
            }
            texts++;
        }
        if (!*fields[NAME] && texts < end) /* only the outermost has a symbol to go by */
            continue;
        char *demangled = demangle(fields[NAME]);
        source_lines_add(
            lines, (struct source_line){demangled ? demangled : g_strdup(fields[NAME]),
                                        g_strdup(fields[NAME]), g_strdup(fields[FILE_NAME]),
                                        (uint32_t)g_ascii_strtoull(fields[LINE], NULL, 10),
                                        (uint32_t)g_ascii_strtoull(fields[FIRST_LINE], NULL, 10)});
    }
}
