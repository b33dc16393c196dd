/* The CPython walker's maps and scratch space, and its reads of objects. */
#pragma once

#include "bpf/python_contract.h"
#include "bpf/state.bpf.h"

DEFINE_MAP(interpreters, BPF_MAP_TYPE_HASH, uint64_t, struct python_interpreter, 0);

struct python_shared python_shared = {};

#define PYTHON_MAX_DATA_BYTES                                                                      \
    (PYTHON_MAX_NAME_BYTES + PYTHON_MAX_FILE_BYTES + PYTHON_MAX_CLASS_BYTES +                      \
     PYTHON_MAX_LINES_BYTES)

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
    } text_hashes[32];   /* within one walk, files and functions recur */
    uint64_t class_name; /* a C string, or 0 */
    uint64_t hash;
    struct python_text text;
    uint8_t frame_bytes[PYTHON_OBJECT_BYTES + 8], code_bytes[PYTHON_OBJECT_BYTES + 8];
    uint64_t words[PYTHON_MAX_FILE_BYTES / 8 + 1];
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

/* `limit` is a constant. */
static __always_inline bool read_at_most(void *out, uint64_t size, uint64_t limit, uint64_t address)
{
    return index_below(&size, limit + 1) && !bpf_probe_read_user(out, size, (const void *)address);
}

/* A field of a frame or a code object that has been copied whole. */
static __always_inline uint64_t field(const uint8_t *object, uint64_t offset)
{
    return *(const uint64_t *)(object + opaque(offset) % PYTHON_OBJECT_BYTES);
}

/* Finds the characters of a str, at most `limit` bytes of them, in any of its layouts. */
__noinline int locate_text(uint64_t object, uint64_t limit)
{
    enum { KIND_MASK = 7, COMPACT = 8, ASCII = 16 };
    struct python_scratch *python = this_python();
    if (!python)
        return 0;
    const struct python_layout *layout = &python->target.layout;
    struct python_text *text = &python->text;
    struct {
        uint64_t length, hash;
        uint32_t state, padding;
    } header;
    if (!unwind_read(NULL, object + layout->text_length, &header, sizeof header))
        return 0;
    uint32_t state = header.state >> (layout->text_kind_shift & 31);
    text->width = state & KIND_MASK;
    text->bytes = header.length * text->width < limit ? header.length * text->width : limit;
    text->address = object + (state & COMPACT && state & ASCII ? layout->text_ascii_data
                                                               : layout->text_compact_data);
    if (!(state & COMPACT) && !read_word(text->address, &text->address))
        return 0;
    return text->width == 1 || text->width == 2 || text->width == 4;
}

/* Mixes the first `bytes` of python->words into python->hash. */
__noinline int hash_words(uint64_t bytes)
{
    struct python_scratch *python = this_python();
    if (!python || !index_below(&bytes, PYTHON_MAX_FILE_BYTES + 1))
        return 0;
    uint64_t hash = hash_mix(python->hash, bytes);
    FOR_BOUNDED (i, PYTHON_MAX_FILE_BYTES / 8, bytes / 8)
        hash = hash_mix(hash, python->words[i]);
    python->hash = hash_mix(hash, python->words[bytes / 8] & ((1ULL << bytes % 8 * 8) - 1));
    return 1;
}

/* Mixes a string into python->hash. Inlined, since calls may nest only eight deep. */
static __always_inline bool hash_text(struct python_scratch *python, uint64_t object)
{
    uint64_t key = hash_mix(python->walk_salt, object);
    struct text_hash *known = &python->text_hashes[key % 32];
    uint64_t hash = python->hash;
    if (known->key != key) {
        python->hash = 0;
        if (!locate_text(object, PYTHON_MAX_FILE_BYTES) ||
            !read_at_most(python->words, python->text.bytes, PYTHON_MAX_FILE_BYTES,
                          python->text.address) ||
            !hash_words(python->text.bytes))
            return false;
        *known = (struct text_hash){key, python->hash};
    }
    python->hash = hash_mix(hash, known->hash);
    return true;
}
