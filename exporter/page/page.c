#include "exporter/page/page.h"

/* Processes choose the names that the page shows. Trusted Types make the browser refuse to parse
 * any string as markup, should the page ever try. */
static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const struct page_file *page_find(const char *path)
{
    for (const struct page_file *file = page_files; file->path; file++)
        if (g_str_equal(path, file->path))
            return file;
    return NULL;
}

struct reply page_reply(const struct page_file *file)
{
    static const char *const headers[] = {"Content-Security-Policy", policy, NULL};
    return (struct reply){200, file->content_type, g_bytes_new_static(file->content, file->size),
                          g_strdupv((char **)headers)};
}
