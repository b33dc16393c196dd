#include "exporter/forward/endpoint.h"

#include <curl/curl.h>

#include "bpf/clock.h"
#include "bpf/error.h"
#include "exporter/stop.h"
#include "exporter/token.h"

#define MAX_REPLY_BYTES ((size_t)256 << 20)
#define MAX_QUOTED_BYTES 400
#define FINAL_ERROR g_quark_from_static_string("final")

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

struct endpoint {
    const struct endpoint_options *options;
    long timeout_ms;
    GAsyncQueue *idle_handles; /* each keeps its connection; the last used is first */
    _Atomic bool asks_for_bodies;
};

struct exchange {
    struct endpoint *endpoint;
    CURL *curl;
    GString *body;
    bool is_from_exporter;
    char error_text[CURL_ERROR_SIZE];
};

static char *url_part(CURLU *url, CURLUPart which)
{
    char *part = NULL;
    curl_url_get(url, which, &part, which == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    char *copy = g_strdup(part);
    curl_free(part);
    return copy;
}

bool endpoint_options_set_url(struct endpoint_options *options, const char *text, GError **error)
{
    if (options->url)
        return FAIL(error, "give it once");
    if (g_str_has_prefix(text, "unix:")) {
        options->socket_path = g_strdup(text + strlen("unix:"));
        text = "http://localhost";
    }
    if (g_regex_match_simple("^([^/]*//)?[^/]*@", text, G_REGEX_RAW, 0))
        return FAIL(error, "every user can read a command line: keep the secret in a file");
    g_autofree char *whole = g_strconcat(strstr(text, "://") ? "" : "http://", text, NULL);
    g_autoptr(CURLU) url = curl_url();
    if (!g_regex_match_simple("^https?://[^/?#][^?#]*\\z", whole, G_REGEX_RAW, 0) ||
        curl_url_set(url, CURLUPART_URL, whole, 0))
        return FAIL(error, "'%s' is not a server's URL, such as http://HOST:PORT", text);
    while (g_str_has_suffix(whole, "/"))
        whole[strlen(whole) - 1] = 0;

    g_autofree char *host = url_part(url, CURLUPART_HOST);
    g_autofree char *port = url_part(url, CURLUPART_PORT);
    options->url = g_steal_pointer(&whole);
    options->is_local =
        g_regex_match_simple("^(localhost|127\\.[\\d.]+|\\[::1])$", host, G_REGEX_RAW, 0);
    options->instance = options->is_local ? g_utf8_make_valid(g_get_host_name(), -1)
                                          : g_strconcat(host, ":", port, NULL);
    return true;
}

void endpoint_options_clear(struct endpoint_options *options)
{
    g_free(options->url);
    g_free(options->instance);
    g_free(options->socket_path);
    g_free(options->token_file);
    g_free(options->username);
    g_free(options->password_file);
    g_free(options->ca_file);
    g_free(options->certificate_file);
    g_free(options->key_file);
    g_clear_pointer(&options->headers, g_ptr_array_unref);
}

static size_t take_body(const char *bytes, size_t one G_GNUC_UNUSED, size_t size, void *context)
{
    GString *body = context;
    if (body->len + size > MAX_REPLY_BYTES)
        return 0;
    g_string_append_len(body, bytes, (gssize)size);
    return size;
}

static size_t take_header(const char *line, size_t one G_GNUC_UNUSED, size_t size, void *context)
{
    static const char mark[] = "X-Go-Pprof:";
    struct exchange *exchange = context;
    long status = 0;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status == 100)
        exchange->endpoint->asks_for_bodies = true;
    if (size > strlen(mark) && !g_ascii_strncasecmp(line, mark, strlen(mark)))
        exchange->is_from_exporter = true;
    return size;
}

/* Once a body is on its way, only the reply can tell whether it was stored. */
static int should_abort(void *unused G_GNUC_UNUSED, curl_off_t to_receive G_GNUC_UNUSED,
                        curl_off_t received G_GNUC_UNUSED, curl_off_t to_send G_GNUC_UNUSED,
                        curl_off_t sent)
{
    return !sent && stop_is_pending();
}

static void set_tls(CURL *curl, const struct endpoint_options *options)
{
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, options->certificate_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, options->key_file);
    if (options->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

static CURL *new_handle(const struct endpoint *endpoint)
{
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "pprof_forward/" PPROF_EXPORTER_VERSION);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, endpoint->options->socket_path);
    /* An http_proxy that is meant for the other side would see the token. */
    if (endpoint->options->is_local)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, endpoint->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_abort);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    set_tls(curl, endpoint->options);
    return curl;
}

struct endpoint *endpoint_new(const struct endpoint_options *options, int64_t timeout_ns)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct endpoint *endpoint = g_new0(struct endpoint, 1);
    endpoint->options = options;
    endpoint->timeout_ms = timeout_ns / MILLISECOND_NS;
    endpoint->idle_handles = g_async_queue_new_full(curl_easy_cleanup);
    return endpoint;
}

void endpoint_free(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    g_async_queue_unref(endpoint->idle_handles);
    g_free(endpoint);
    curl_global_cleanup();
}

static bool set_credentials(CURL *curl, const struct endpoint_options *options, GError **error)
{
    const char *path = options->token_file ? options->token_file : options->password_file;
    if (!path)
        return true;
    g_autofree char *secret = token_read(path, error);
    if (options->token_file) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, secret);
    } else {
        curl_easy_setopt(curl, CURLOPT_USERNAME, options->username);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, secret);
    }
    return secret;
}

/* A store that hangs would find a copy in its socket from each attempt when it woke. So the body
 * waits until the server asks for it, if that is one that has been seen to ask. */
static struct curl_slist *set_body(CURL *curl, const struct endpoint *endpoint, const char *json)
{
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json);
    curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS,
                     endpoint->asks_for_bodies ? 2 * endpoint->timeout_ms : 250);
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    return curl_slist_append(headers, "Expect: 100-continue");
}

static bool perform(struct exchange *exchange, const char *url, const char *json, GError **error)
{
    CURL *curl = exchange->curl;
    const GPtrArray *given = exchange->endpoint->options->headers;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange->body);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->error_text);
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    struct curl_slist *headers = json ? set_body(curl, exchange->endpoint, json) : NULL;
    for (unsigned i = 0; given && i < given->len; i++)
        headers = curl_slist_append(headers, given->pdata[i]);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_slist_free_all(headers);
    const char *cause = *exchange->error_text ? exchange->error_text : curl_easy_strerror(result);
    return !result || FAIL(error, "%s", cause);
}

static bool check_reply(struct exchange *exchange, GError **error)
{
    long status = 0;
    const char *type = NULL;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(exchange->curl, CURLINFO_CONTENT_TYPE, &type);
    type = type ? type : "";
    /* A page is how a login form, or Parca at a path that it does not know, answers. */
    if (status / 100 == 2)
        return !g_str_has_prefix(type, "text/html") ||
               FAIL(error, "answered with a web page; check the URL");

    const char *quoted = g_strstrip(g_string_truncate(exchange->body, MAX_QUOTED_BYTES)->str);
    if (status != 400 ||
        !(exchange->is_from_exporter || g_str_has_prefix(type, "application/json")))
        return FAIL(error, "HTTP %ld: %s", status, quoted);
    g_set_error(error, FINAL_ERROR, 0, "HTTP 400: %s", quoted);
    return false;
}

GBytes *endpoint_request(struct endpoint *endpoint, const char *target, const char *json,
                         GError **error)
{
    const struct endpoint_options *options = endpoint->options;
    g_autofree char *url = g_strconcat(options->url, target, NULL);
    g_autoptr(GString) body = g_string_new(NULL);
    CURL *curl = g_async_queue_try_pop(endpoint->idle_handles);
    struct exchange exchange = {endpoint, curl ? curl : new_handle(endpoint), body};
    bool succeeded = set_credentials(exchange.curl, options, error) &&
                     perform(&exchange, url, json, error) && check_reply(&exchange, error);
    g_async_queue_push_front(endpoint->idle_handles, exchange.curl);
    if (succeeded)
        return g_string_free_to_bytes(g_steal_pointer(&body));
    url[strcspn(url, "?")] = 0;
    g_prefix_error(error, "%s: ", options->socket_path ? options->socket_path : url);
    return NULL;
}

bool endpoint_error_is_final(const GError *error)
{
    return g_error_matches(error, FINAL_ERROR, 0);
}
