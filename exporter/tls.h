/* The server's certificate and key. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* TLS 1.2 or later, with forward secrecy and authenticated ciphers only. */
#define TLS_PRIORITIES                                                                             \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-AES-128-CBC:-AES-256-CBC:%SERVER_PRECEDENCE"

/* PEM text; both NULL for plain HTTP. */
struct tls_identity {
    char *certificate, *key;
};

/* Fails unless both are absent, or they are a pair. */
bool tls_identity_check(const struct tls_identity *identity, GError **error);
