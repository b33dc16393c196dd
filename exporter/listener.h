/* The addresses that we listen on, and their sockets. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

struct listen_address {
    struct sockaddr_storage socket;
    socklen_t length;
};

/* Appends a struct listen_address for each address that `text` stands for. */
bool listen_address_parse(const char *text, GArray *addresses, GError **error);

bool listen_address_is_local(const struct listen_address *address);

/* As in a URL. The caller frees it. */
char *listen_address_text(const struct listen_address *address);

/* Returns a listening socket, or -1. A port of 0 is replaced by the one that the kernel chose. */
int listen_address_open(struct listen_address *address, GError **error);
