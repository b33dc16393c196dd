/* Finds and hashes the characters of Python strings. */
#pragma once

#include "bpf/python_state.bpf.h"

/* Enough for the header and the characters of most names and paths. */
#define PYTHON_TEXT_AHEAD_BYTES 112

/* Finds the characters of a str, at most `limit` bytes of them, in any of its layouts. */
static __always_inline bool locate_text(struct python_scratch *python, uint64_t object,
                                        uint64_t limit)
{
    enum { KIND_MASK = 7, COMPACT = 8, ASCII = 16 };
    const struct python_layout *layout = &python->target.layout;
    struct python_text *text = &python->text;
    const struct {
        uint64_t length, hash;
        uint32_t state, padding;
    } *header = NULL;
    uint64_t address = object + layout->text_length;
    if (!read_ahead_fetch(&python->objects, address, sizeof *header, 0, PYTHON_TEXT_AHEAD_BYTES))
        return false;
    header = (const void *)read_ahead_at(&python->objects, address);
    uint32_t state = header->state >> (layout->text_kind_shift & 31);
    text->width = state & KIND_MASK;
    text->bytes = lesser(header->length * text->width, limit);
    text->address = object + (state & COMPACT && state & ASCII ? layout->text_ascii_data
                                                               : layout->text_compact_data);
    if (!(state & COMPACT) && !read_word(text->address, &text->address))
        return false;
    return text->width == 1 || text->width == 2 || text->width == 4;
}

static __always_inline uint64_t hash_bytes(uint64_t hash, const uint8_t *bytes, uint64_t size)
{
    const uint64_t *words = (const void *)bytes;
    hash = hash_mix(hash, size);
    FOR_BOUNDED (i, PYTHON_MAX_FILE_BYTES / 8, size / 8)
        hash = hash_mix(hash, words[i]);
    uint64_t last = words[opaque(size / 8) % (PYTHON_MAX_FILE_BYTES / 8)];
    return hash_mix(hash, last & ((1ULL << size % 8 * 8) - 1));
}

/* Sets python->text_hashes[slot].hash to that of a str. */
__noinline int hash_new_text(uint64_t object, uint64_t slot)
{
    struct python_scratch *python = this_python();
    if (!python || !locate_text(python, object, PYTHON_MAX_FILE_BYTES))
        return 0;
    const struct python_text *text = &python->text;
    if (!read_ahead_fetch(&python->objects, text->address, text->bytes, 0, 1))
        return 0;
    python->text_hashes[slot % PYTHON_TEXT_HASHES].hash =
        hash_bytes(0, read_ahead_at(&python->objects, text->address), text->bytes);
    return 1;
}

/* Mixes a string into python->hash. */
static __always_inline bool hash_text(struct python_scratch *python, uint64_t object)
{
    uint64_t key = hash_mix(python->walk_salt, object);
    struct text_hash *known = &python->text_hashes[key % PYTHON_TEXT_HASHES];
    if (known->key != key && !hash_new_text(object, key))
        return false;
    known->key = key;
    python->hash = hash_mix(python->hash, known->hash);
    return true;
}
