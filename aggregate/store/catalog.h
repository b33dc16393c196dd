/* Everything that windows refer to by ID, each thing once: stacks, frames, functions, modules,
 * label sets and strings. All are reference-counted, so they go with the last window that needs
 * them. Every string is valid UTF-8. Not thread-safe: the store's lock guards it. */
#pragma once

#include <glib.h>

#include "aggregate/binary/source_line.h"
#include "aggregate/store/intern.h"
#include "aggregate/store/labels.h"

/* A frame is named once, and found again by this key. `space` says what the position is in. */
struct frame_key {
    uint64_t space, position;
};

/* Where a frame's name came from. */
#define NAME_SOURCES(X)                                                                            \
    X(NONE, none)                                                                                  \
    X(KALLSYMS, kallsyms)                                                                          \
    X(SYMBOL_TABLE, symbol_table)                                                                  \
    X(DWARF, dwarf)                                                                                \
    X(GO, go)                                                                                      \
    X(JIT, jit)                                                                                    \
    X(CPYTHON, cpython)

enum name_source {
#define X(constant, name) SOURCE_##constant,
    NAME_SOURCES(X)
#undef X
        SOURCE_COUNT,
    SOURCE_MARKER = SOURCE_COUNT, /* not code at all, such as [truncated] */
};

#define MARKER_MODULE "[none]"

struct module_name {
    const char *path;
    const char *build_id;
    uint64_t begin, end; /* of its code, in the file */
    bool is_program, has_lines;
};

/* What to store of a new frame. It owns its lines, of which there is at least one. */
struct frame_name {
    enum name_source source;
    struct module_name module;
    uint64_t address;
    bool is_interpreter; /* an interpreter's own, between frames of its language */
    struct source_lines lines;
};

struct module {
    uint32_t path, build_id;
    uint64_t begin, end;
    uint32_t is_program, has_lines;
};

struct function {
    uint32_t name, system_name, file;
    uint32_t first_line;
};

/* A frame's lines are a chain, from the innermost inlined call outwards. */
struct line {
    uint32_t function, number, caller;
};

struct frame {
    uint64_t address;
    uint32_t module, line;
    uint8_t source;
    bool is_interpreter;
};

/* A stack is a chain of pieces, cut from the root, so stacks share what their callers share. */
#define PIECE_FRAMES 7

struct stack_piece {
    uint32_t callers;
    uint32_t frames[PIECE_FRAMES]; /* outermost first, then zeroes */
};

struct label_set {
    uint32_t values[LABEL_COUNT]; /* a string, or a number plus one; 0 if absent */
};

struct catalog {
    struct intern_table strings, modules, functions, lines, frames, stacks, label_sets;
    size_t string_bytes;
};

void catalog_init(struct catalog *catalog);
void catalog_clear(struct catalog *catalog);
size_t catalog_bytes(const struct catalog *catalog, bool counts_free);

/* Each of these returns a reference. `frames` is leaf first. */
uint32_t catalog_add_frame(struct catalog *catalog, struct frame_key key,
                           const struct frame_name *name);
uint32_t catalog_add_stack(struct catalog *catalog, const uint32_t *frames, size_t depth);
uint32_t catalog_add_labels(struct catalog *catalog, const struct label_value *values);

/* Replaces a frame's lines. A function that a symbol has named keeps that name. */
void catalog_set_lines(struct catalog *catalog, uint32_t id, const struct source_lines *lines);

void catalog_release_frame(struct catalog *catalog, uint32_t id);
void catalog_release_stack(struct catalog *catalog, uint32_t id);
void catalog_release_labels(struct catalog *catalog, uint32_t id);

/* 0 if no such string is held. */
uint32_t catalog_find_string(const struct catalog *catalog, const char *text);

/* "" for 0. */
const char *catalog_string(const struct catalog *catalog, uint32_t id);

/* Writes the stack's frames, leaf first, and returns their number. */
size_t catalog_stack_frames(const struct catalog *catalog, uint32_t id, uint32_t *frames);

/* Replaces frames by their innermost functions. From a frame to its name is a chain of five cache
 * misses; taking each step for many frames at once lets those overlap. */
void catalog_functions_of(const struct catalog *catalog, uint32_t *ids, size_t count);

static inline const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id)
{
    return intern_value(&catalog->frames, id);
}

static inline const struct line *catalog_line(const struct catalog *catalog, uint32_t id)
{
    return intern_key(&catalog->lines, id);
}

static inline const struct function *catalog_function(const struct catalog *catalog, uint32_t id)
{
    return intern_key(&catalog->functions, id);
}

static inline const struct module *catalog_module(const struct catalog *catalog, uint32_t id)
{
    return intern_key(&catalog->modules, id);
}

static inline const struct stack_piece *catalog_piece(const struct catalog *catalog, uint32_t id)
{
    return intern_key(&catalog->stacks, id);
}

static inline const struct label_set *catalog_labels(const struct catalog *catalog, uint32_t id)
{
    return intern_value(&catalog->label_sets, id);
}
