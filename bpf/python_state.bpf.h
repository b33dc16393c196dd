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
