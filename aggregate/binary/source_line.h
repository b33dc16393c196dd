/* A place in a function's source. Where code was inlined, one address has several. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define MAX_INLINE_DEPTH 64

/* It owns its strings; all but the name may be NULL. */
struct source_line {
    char *name, *system_name, *file;
    uint32_t line, first_line;
};

/* Innermost first; the last is the function that the machine called. */
struct source_lines {
    size_t count;
    struct source_line lines[MAX_INLINE_DEPTH];
};

static inline void source_lines_add(struct source_lines *lines, struct source_line line)
{
    g_assert(lines->count < MAX_INLINE_DEPTH);
    lines->lines[lines->count++] = line;
}

static inline void source_lines_clear(struct source_lines *lines)
{
    while (lines->count) {
        struct source_line *line = &lines->lines[--lines->count];
        g_free(line->name);
        g_free(line->system_name);
        g_free(line->file);
    }
}
