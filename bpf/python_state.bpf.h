/* The CPython walker's maps and scratch space, and its reads of objects. */
#pragma once

#include "bpf/python_contract.h"
#include "bpf/state.bpf.h"

DEFINE_MAP(interpreters, BPF_MAP_TYPE_HASH, uint64_t, struct python_interpreter, 0);

struct python_shared python_shared = {};

#define PYTHON_MAX_DATA_BYTES                                                                      \
    (PYTHON_MAX_NAME_BYTES + PYTHON_MAX_FILE_BYTES + PYTHON_MAX_CLASS_BYTES +                      \
     PYTHON_MAX_LINES_BYTES)

#define PYTHON_TEXT_HASHES 32

struct python_text {
    uint64_t address, bytes, width;
};

struct python_scratch {
    struct python_interpreter target;
    uint64_t interpreter, thread; /* how far the search has got */
    bool has_idle_state;
    uint64_t frame, cframe;
    uint64_t walk_salt;
    struct text_hash {
        uint64_t key, hash;
    } text_hashes[PYTHON_TEXT_HASHES]; /* within one walk, files and functions recur */
    uint64_t class_name;               /* a C string, or 0 */
    uint64_t hash;
    struct python_text text;
    uint64_t first_argument;
    uint8_t code_bytes[PYTHON_OBJECT_BYTES + 8];
    struct read_ahead frames, objects;
    union {
        struct python_code_record record;
        uint8_t record_bytes[sizeof(struct python_code_record) + PYTHON_MAX_DATA_BYTES];
    };
};

DEFINE_MAP(python_scratches, BPF_MAP_TYPE_ARRAY, uint32_t, struct python_scratch, 0);

static __always_inline struct python_scratch *this_python(void)
{
    return map_entry(&python_scratches, bpf_get_smp_processor_id());
}

static __always_inline bool read_word(uint64_t address, uint64_t *word)
{
    return unwind_read(NULL, address, word, sizeof *word);
}

/* Of the current frame's code object, which has been copied whole. */
static __always_inline uint64_t code_field(const struct python_scratch *python, uint64_t offset)
{
    return *(const uint64_t *)(python->code_bytes + opaque(offset) % PYTHON_OBJECT_BYTES);
}

static __always_inline uint64_t frame_field(const struct python_scratch *python, uint64_t offset)
{
    return *(const uint64_t *)read_ahead_at(&python->frames, python->frame + offset);
}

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
