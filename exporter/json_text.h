/* JSON replies. Long lists are written an element at a time: a tree takes many times its text. */
#pragma once

#include <glib.h>
#include <jansson.h>

#define JSON_CONTENT "application/json"

static inline int json_text_append_piece(const char *piece, size_t size, void *text)
{
    g_string_append_len(text, piece, (gssize)size);
    return 0;
}

/* Takes over `value`. */
static inline void json_text_append(GString *text, json_t *value, size_t flags)
{
    json_dump_callback(value, json_text_append_piece, text, flags);
    json_decref(value);
}

/* Adds to a list, of which `text` has the opening bracket and any earlier elements. */
static inline void json_text_append_element(GString *text, json_t *element)
{
    g_string_append(text, text->str[text->len - 1] == '[' ? "\n" : ",\n");
    json_text_append(text, element, 0);
}
