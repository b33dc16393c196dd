/* The maps, and the state of the sample in progress.
 *
 * Linux 5.10 has no bpf_loop, and its global functions take only scalars. So each long loop calls a
 * global function, which is verified once, and which finds its state in the CPU's scratch entry. */
#pragma once

#include "bpf/arch.bpf.h"
#include "bpf/contract.h"
#include "bpf/read_ahead.bpf.h"
#include "bpf/unwind_step.h"

const volatile struct sampler_settings settings = {};
struct sampler_shared shared = {};

/* How far above its last restart a walk may get before it makes another. */
#define RESTART_BYTES (MAX_STACK_COPY_BYTES / 2)

/* At real rates a look-up in the table costs two cache misses and one of the TLB. But samples share
 * most of their callers, so each CPU keeps the rules that it used last within two pages. */
#define RULE_MEMOS 256

struct rule_memo {
    uint64_t place; /* a hash of the file and the offset */
    struct unwind_rule rule;
};

struct scratch {
    uint64_t stack_hash;
    uint64_t word_count;
    uint64_t thread_pointer, program_key;
    uint64_t checked_mappings; /* a bit for each entry of the view */
    struct view_mapping mapping;
    struct unwind_cursor cursor;
    /* A hand-over restarts from the last interrupted or far frame, whose registers the cursor
     * keeps. */
    uint64_t restart_digest;
    uint64_t restart_depth;
    bool restart_is_in_call;
    uint8_t restart_fp_state;
    struct {
        uint64_t fp, copy_begin, last_page, pages;
    } chain;
    struct {
        uint64_t base, size, position, interrupted_sp;
    } signal;
    struct {
        uint64_t process_key, length;
    } streak; /* of hand-overs for want of a view; it outlasts the sample */
    struct read_ahead stack;
    struct rule_memo memos[RULE_MEMOS];
    union {
        struct sample_record sample;
        uint8_t sample_bytes[sizeof(struct sample_record) + SAMPLE_WORDS * sizeof(uint64_t)];
    };
};

/* The loader sizes every map that has no max_entries here. */
#define DEFINE_MAP(name, map_type, key_type, value_type, flags)                                    \
    struct {                                                                                       \
        __uint(type, map_type);                                                                    \
        __uint(map_flags, flags);                                                                  \
        __uint(key_size, sizeof(key_type));                                                        \
        __uint(value_size, sizeof(value_type));                                                    \
    } name SEC(".maps")

DEFINE_MAP(scratches, BPF_MAP_TYPE_ARRAY, uint32_t, struct scratch, 0);
DEFINE_MAP(counts, BPF_MAP_TYPE_ARRAY, uint32_t, struct cpu_counts, BPF_F_MMAPABLE);
DEFINE_MAP(rule_lines, BPF_MAP_TYPE_ARRAY, uint32_t, struct rule_line, BPF_F_MMAPABLE);
DEFINE_MAP(views, BPF_MAP_TYPE_LRU_HASH, uint64_t, struct process_view, 0);
DEFINE_MAP(spills, BPF_MAP_TYPE_LRU_HASH, uint64_t, struct view_mapping, 0);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

static __always_inline void *map_entry(void *map, uint32_t index)
{
    return bpf_map_lookup_elem(map, &index);
}

static __always_inline struct scratch *this_scratch(void)
{
    return map_entry(&scratches, bpf_get_smp_processor_id());
}

static __always_inline bool push_words(struct scratch *scratch, uint64_t first, uint64_t second)
{
    uint64_t index = scratch->word_count;
    if (!index_below(&index, SAMPLE_WORDS - 1))
        return false;
    scratch->sample.words[index] = first;
    scratch->sample.words[index + 1] = second;
    scratch->word_count = index + 2;
    return true;
}

#define STACK_AHEAD_BYTES 512

/* `memory` is a struct read_ahead, or NULL for a read that stands alone. */
UNWIND_INLINE bool unwind_read(void *memory, uint64_t address, void *out, uint32_t size)
{
    if (!memory || size != sizeof(uint64_t))
        return bpf_probe_read_user(out, size, (const void *)address) == 0;
    if (!read_ahead_fetch(memory, address, size, 0, STACK_AHEAD_BYTES))
        return false;
    *(uint64_t *)out = *(const uint64_t *)read_ahead_at(memory, address);
    return true;
}
