/* Unwind rules, and the table that caches them for the kernel.
 *
 * A rule says how to get from a frame to its caller. The distinct rules of a host are few, so they
 * stand once in a dictionary. The table holds lines; a line lists the rules of one aligned block of
 * one file's code. User space writes lines through a shared mapping while BPF reads them. There is
 * no lock or barrier: a line carries a checksum, and a half-written line reads as a miss.
 *
 * Where a block's line leaves a step to user space, that may add a line for the exact offset. */
#pragma once

#include "bpf/arch.h"

enum rule_kind {
    RULE_HOST,        /* only user space can take this step */
    RULE_TABLE,       /* as the fields of struct unwind_rule say */
    RULE_PLT,         /* the same, plus one word from byte cfa_addend of each 16-byte stub on */
    RULE_SWITCH,      /* as RULE_TABLE, but the caller is on another stack */
    RULE_SIGNAL,      /* the caller's registers are in a signal context */
    RULE_GO_GROWTH,   /* the caller is where the thread's goroutine stopped; else a root */
    RULE_GO_TO_C,     /* as RULE_TABLE, on the goroutine stack that the top of this one names */
    RULE_GO_INJECTED, /* as RULE_TABLE, but the caller was interrupted, and its link register pushed
                       */
    RULE_ROOT,        /* there is no caller */
    RULE_FRAME_POINTER, /* the code has no rule, for the reason in `failure` */
    RULE_ENTRY,         /* the same, at a program's entry point */
};

enum rule_fp_place {
    FP_UNCHANGED,
    FP_AT_CFA, /* saved at the frame address + fp_offset */
    FP_AT_FP,  /* saved at the frame pointer + fp_offset: gcc's realigned frames */
    FP_ELSEWHERE,
};

#define RULE_RA_IN_MEMORY 0xff

/* The frame address (CFA), which is the caller's stack pointer, is cfa_register + cfa_offset; or,
 * if cfa_indirect, the word stored there + cfa_addend. */
struct unwind_rule {
    int32_t cfa_offset;
    arch_slot_offset ra_offset; /* from the frame address */
    arch_slot_offset fp_offset;
    int16_t cfa_addend;
    uint8_t kind;
    uint8_t cfa_register;
    uint8_t cfa_indirect;
    uint8_t ra_register; /* or RULE_RA_IN_MEMORY */
    uint8_t fp_place;
    uint8_t failure;
};

/* Whether the file's tables say nothing of this code, so that `failure` has the reason. */
static inline bool rule_is_missing(const struct unwind_rule *rule)
{
    return rule->failure;
}

#define RULE_DICTIONARY_SIZE 16384

enum {
    RULE_ID_MISS,
    RULE_ID_FINER, /* the line ran out of rows: look again, with fine blocks */
    RULE_ID_HOST,
    RULE_ID_ANONYMOUS, /* for code that is in no file */
    RULE_ID_FIRST_FREE,
};

#define RULE_BLOCK_SHIFT 9
#define RULE_FINE_BLOCK_SHIFT 6
#define RULE_EXACT_SHIFT 0
#define RULE_LINE_ROWS 28
#define RULE_LINE_WAYS 4
#define RULE_ROW_UNUSED UINT32_MAX

/* A row is (first offset in the block) << 16 | rule ID. Rows ascend, two to a word. */
struct rule_line {
    uint64_t key;
    uint64_t checksum; /* hash_mix over the words of rows, starting from the key */
    uint64_t rows[RULE_LINE_ROWS / 2];
};

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

/* The line is at one of the RULE_LINE_WAYS indexes from its key on, modulo the table's size. */
static inline uint64_t rule_line_key(uint64_t file_id, uint64_t file_offset, uint32_t shift)
{
    return hash_mix(hash_mix(file_id, shift), file_offset >> shift);
}

/* No branches: every predictor is cold in an interrupt, and the verifier has one path to follow. */
static inline uint64_t rule_row_select(uint64_t best, uint64_t row, uint64_t limit)
{
    uint64_t beyond = (uint64_t)((int64_t)(limit - row) >> 63);
    __asm__("" : "+r"(beyond));
    return row ^ ((row ^ best) & beyond);
}

static inline uint32_t rule_line_find(const volatile struct rule_line *line, uint64_t key,
                                      uint64_t file_offset, uint32_t shift)
{
    if (line->key != key)
        return RULE_ID_MISS;
    uint64_t limit = (file_offset & ((1ULL << shift) - 1)) << 16 | 0xffff;
    uint64_t checksum = key;
    uint64_t best = RULE_ID_MISS;
    for (int i = 0; i < RULE_LINE_ROWS / 2; i++) {
        uint64_t word = line->rows[i];
        checksum = hash_mix(checksum, word);
        best = rule_row_select(best, (uint32_t)word, limit);
        best = rule_row_select(best, word >> 32, limit);
    }
    return checksum == line->checksum ? best % RULE_DICTIONARY_SIZE : RULE_ID_MISS;
}
