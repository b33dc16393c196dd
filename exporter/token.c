#include "exporter/token.h"

#include <errno.h>
#include <stdio.h>

#include "bpf/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Not g_file_get_contents(), which would read /dev/urandom for ever. */
static bool read_start(const char *path, char *bytes, size_t *size, GError **error)
{
    FILE *file = fopen(path, "re");
    if (file)
        *size = fread(bytes, 1, *size, file);
    int cause = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    return !cause || FAIL(error, "cannot read %s: %s", path, g_strerror(cause));
}

/* NULL unless it is text. PowerShell's `>` writes UTF-16. */
static char *decode(const char *bytes, size_t size)
{
    bool is_wide = g_str_has_prefix(bytes, "\xff\xfe") || g_str_has_prefix(bytes, "\xfe\xff");
    g_autofree char *text =
        is_wide ? g_convert(bytes, (gssize)size, "UTF-8", "UTF-16", NULL, &size, NULL)
                : g_strndup(bytes, size);
    if (!text || !g_utf8_validate_len(text, size, NULL))
        return NULL;
    return g_strdup(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
}

static const char *find_fault(const char *token)
{
    if (!token)
        return "is not text; `openssl rand -hex 32` makes a token";
    if (!*token)
        return "is empty";
    if (strpbrk(token, "\r\n"))
        return "has more than one line";
    for (; *token; token++)
        if (g_ascii_iscntrl(*token))
            return "holds a control character";
    return NULL;
}

char *token_read(const char *path, GError **error)
{
    char bytes[MAX_TOKEN_FILE_BYTES + 2] = "";
    size_t size = MAX_TOKEN_FILE_BYTES + 1;
    if (!read_start(path, bytes, &size, error))
        return NULL;
    g_autofree char *token = decode(bytes, size);
    const char *fault = size > MAX_TOKEN_FILE_BYTES
                            ? "is larger than " G_STRINGIFY(MAX_TOKEN_FILE_BYTES) " bytes"
                            : find_fault(token ? g_strstrip(token) : NULL);
    return !fault || FAIL(error, "%s %s", path, fault) ? g_steal_pointer(&token) : NULL;
}
