/* One path through a function's instructions, run on symbols: each register is known, if at all, in
 * terms of the registers and the memory at the path's start. machine_code.c chooses the paths, and
 * each architecture's file runs the instructions. */
#pragma once

#include "aggregate/binary/cursor.h"
#include "bpf/arch.h"

#define PATH_MAX_LOADS 2
#define PATH_MAX_STORES 12
#define PATH_INSTRUCTION_BYTES 16

/* A register plus offsets[0]; then, for each load, the word at that address plus the next offset.
 */
struct path_value {
    /* From ARCH_REGISTER_COUNT on: a stack pointer that was realigned or moved by a variable. */
    uint8_t base;
    uint8_t loads;
    int32_t offsets[PATH_MAX_LOADS + 1];
};

#define PATH_BASE_UNKNOWN UINT8_MAX
#define PATH_UNKNOWN ((struct path_value){.base = PATH_BASE_UNKNOWN})

struct code_path {
    uint64_t offset; /* in the file, of the next instruction */
    uint64_t target; /* of a branch or a direct call, else 0 */
    struct path_value registers[ARCH_REGISTER_COUNT];
    struct path_store {
        struct path_value address, value;
    } stores[PATH_MAX_STORES];
    uint8_t store_count, lost_bases;
    bool has_tested_result;
    uint8_t call_alignments; /* a bit for each remainder of the stack pointer that a call has had */
};

enum path_effect {
    PATH_GOES_ON,
    PATH_BRANCHES, /* goes on, or to `target` */
    PATH_CALLS,
    PATH_RETURNS, /* the return address is in ARCH_RETURN */
    PATH_LEAVES,  /* the same, by a tail call through a pointer */
    PATH_ENDS,    /* it cannot be followed */
};

static inline struct path_value path_add(struct path_value value, int64_t addend)
{
    int32_t *offset = &value.offsets[value.loads];
    return __builtin_add_overflow(*offset, addend, offset) ? PATH_UNKNOWN : value;
}

void path_set(struct code_path *path, unsigned number, struct path_value value);
void path_store(struct code_path *path, struct path_value address, struct path_value value);
struct path_value path_load(const struct code_path *path, struct path_value address);

/* The rest is each architecture's. */

/* Runs the instruction that `code` starts with, and moves the path's offset. */
enum path_effect machine_execute(struct code_path *path, struct cursor code);

/* Whether the PATH_INSTRUCTION_BYTES before `at` end as a function or its padding may. */
bool machine_may_start_function(const uint8_t *at);

struct code_pattern {
    const char *bytes;
    size_t size;
};

#define CODE_PATTERN(text) {text, sizeof(text) - 1}

extern const struct code_pattern machine_sigreturn;

/* What comes just before the place where parent and child return from clone; and before the return
 * address of a thread's first call. Both lists end with an empty entry. */
extern const struct code_pattern machine_clone_calls[], machine_thread_starts[];
