/* The addresses that we listen on, and their sockets. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/types.h>

#define ANY_GROUP ((gid_t) - 1)

struct listen_address {
    struct sockaddr_storage socket;
    socklen_t length;
    int activated_fd; /* 0 unless the service manager has opened it */
};

/* Appends the struct listen_address that `text` stands for, unless it is there already. */
bool listen_address_parse(const char *text, GArray *addresses, GError **error);

/* Appends those of the sockets that the service manager has passed to us. */
bool listen_addresses_inherit(GArray *addresses, GError **error);

/* Whether only this host can connect. */
bool listen_address_is_local(const struct listen_address *address);

/* Whether it is a Unix socket whose file's mode keeps other users out. */
bool listen_address_is_private(const struct listen_address *address);

/* As --web.listen-address takes it. The caller frees it. */
char *listen_address_text(const struct listen_address *address);

/* Returns a listening socket, or -1. A port of 0 is replaced by the one that the kernel chose. A
 * socket file is given to `group`. It sets the umask for a moment, so no other thread may run. */
int listen_address_open(struct listen_address *address, gid_t group, GError **error);

/* Once the socket is closed: removes its file, if we made one and nobody has taken its place. */
void listen_address_release(const struct listen_address *address);
