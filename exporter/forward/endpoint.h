/* One HTTP server and its credentials, which go nowhere else: redirects are not followed.
 * Threads may make requests at once. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* It owns its strings; any may be NULL. The files are read anew for each request or connection. */
struct endpoint_options {
    char *url;      /* without a slash at its end */
    char *instance; /* its host and port, or this machine's name if it is here */
    char *socket_path;
    bool is_local;
    char *token_file;
    char *username, *password_file;
    char *ca_file, *certificate_file, *key_file;
    GPtrArray *headers;
};

/* `text` is a URL, HOST:PORT or unix:PATH. */
bool endpoint_options_set_url(struct endpoint_options *options, const char *text, GError **error);
void endpoint_options_clear(struct endpoint_options *options);

struct endpoint;

/* `options` must outlive it. */
struct endpoint *endpoint_new(const struct endpoint_options *options, int64_t timeout_ns);
void endpoint_free(struct endpoint *endpoint);

/* Posts `json`, or gets if that is NULL. Returns the body of a successful reply, or NULL. */
GBytes *endpoint_request(struct endpoint *endpoint, const char *target, const char *json,
                         GError **error);

/* Whether the error is a 400 from the server itself, and not from a proxy or a wrong port: then the
 * same request will never succeed. */
bool endpoint_error_is_final(const GError *error);
