/* The web page: static files, compiled in. They hold nothing of this host; the browser asks the
 * other paths for that. Any thread may call these. */
#pragma once

#include "exporter/request.h"

struct page_file {
    const char *path, *content_type, *content;
    size_t size;
};

/* Written by embed.py. It ends at a NULL path. */
extern const struct page_file page_files[];

/* NULL if the path is not one of the page's. */
const struct page_file *page_find(const char *path);

struct reply page_reply(const struct page_file *file);
