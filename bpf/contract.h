/* Everything that the BPF programs and user space exchange: settings, map values and the records
 * of the ring buffer. All times are CLOCK_MONOTONIC; all PIDs are those of the daemon's namespace.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/arch.h"
#include "bpf/failure.h"
#include "bpf/rule.h"

#define MAX_STACK_DEPTH 999
#define MAX_NATIVE_DEPTH 2040 /* under an interpreter, most of whose frames are left out */
#define MAX_KERNEL_DEPTH 127
#define MAX_TARGETS 64 /* of each kind */
#define COMM_BYTES 16

/* What a process runs besides native code. */
#define RUNTIMES(X)                                                                                \
    X(NATIVE, native)                                                                              \
    X(CPYTHON, cpython)                                                                            \
    X(JIT, jit)

enum runtime_id {
#define X(constant, name) RUNTIME_##constant,
    RUNTIMES(X)
#undef X
        RUNTIME_COUNT
};

/* The same for a process and its forks, until they exec; /proc/PID/stat has all three numbers. */
static inline uint64_t program_key(uint64_t code_start, uint64_t code_end, uint64_t initial_sp)
{
    return hash_mix(hash_mix(hash_mix(0, code_start), code_end), initial_sp);
}

/* Fixed before the programs load. */
struct sampler_settings {
    uint64_t started_ns;
    uint64_t wakeup_bytes;      /* wake the daemon when the ring holds this much */
    uint64_t stack_limit_bytes; /* copy no stacks beyond this fill, so that samples still fit */
    uint32_t pid_namespace_inode;
    uint32_t rule_line_mask;
    bool user_stacks, kernel_stacks;
    bool label_thread;
    uint32_t pid_count, cgroup_count, comm_count;
    uint32_t pids[MAX_TARGETS];
    uint64_t comms[MAX_TARGETS][COMM_BYTES / 8];
};

/* Written while they run. */
struct sampler_shared {
    uint64_t user_registers_offset; /* from the base of a task's kernel stack */
    uint64_t cgroup_ids[MAX_TARGETS];
    struct unwind_rule rules[RULE_DICTIONARY_SIZE];
};

/* The kernel's view of a process: those of its mappings that samples have met, by address. Those
 * that find no room are spilled into a map of their own, for each page that has been met. */
#define VIEW_MAPPINGS 64
#define VIEW_PAGE_SHIFT 12
#define FILE_ID_ANONYMOUS 0

struct view_mapping {
    uint64_t start;
    uint64_t file_id;
    uint32_t size;
    uint32_t file_page;
    /* Nothing reports munmap, so BPF trusts the mapping only while the word at start +
     * check_offset, a piece of the file's build ID, is check_value. 0: there is no check. */
    int32_t check_offset;
    uint32_t check_value;
};

struct process_view {
    uint64_t count;
    uint64_t spill_id; /* new whenever the view starts over; 0 while nothing is spilled */
    struct view_mapping mappings[VIEW_MAPPINGS];
};

static inline uint64_t view_spill_key(const struct process_view *view, uint64_t address)
{
    return hash_mix(view->spill_id, address >> VIEW_PAGE_SHIFT);
}

/* Counting. A stack's first sample goes through the ring and takes a slot of its CPU; repeats only
 * increment the slot. User space never writes here: it remembers what it has read of each slot, and
 * a record that takes a slot over carries the last count of the stack that it evicts. A slot
 * matches only within its epoch, so that user space can let go of old stacks. */
#define COUNT_SLOTS 128
#define COUNT_EPOCH_SHIFT 31

struct count_slot {
    uint64_t stack_hash;
    uint64_t state; /* generation << 32 | repeats */
};

struct cpu_counts {
    uint64_t taken;
    uint64_t finished; /* behind `taken` while the program runs */
    uint64_t ring_full;
    uint64_t missed_filter;
    uint64_t padding[4];
    struct count_slot slots[COUNT_SLOTS];
};

/* The ring. A hand-over is one RECORD_HANDOVER, its RECORD_STACK_PAGEs, then its RECORD_SAMPLE;
 * other CPUs' records may come between them. */
enum record_kind {
    RECORD_SAMPLE,
    RECORD_HANDOVER,
    RECORD_STACK_PAGE,
    RECORD_EXEC,
    RECORD_RUNTIME, /* plus an enum runtime_id: that runtime's own */
};

struct record_header {
    uint32_t kind;
    uint32_t cpu;
};

#define STACK_PAGE_BYTES 4096ULL
#define MAX_STACK_COPY_BYTES (512 * 1024ULL)
#define MAX_CHAIN_PAGES 64 /* outside that range: of other stacks, or of this one's root end */

struct handover_record {
    struct record_header header;
    uint64_t registers[ARCH_REGISTER_COUNT];
    uint32_t is_in_call; /* then only the PC, SP and FP are valid, as in struct unwind_cursor */
    uint32_t fp_state;
    uint64_t stack_begin, stack_end; /* whole pages */
};

struct stack_page_record {
    struct record_header header;
    uint64_t address;
    uint8_t bytes[STACK_PAGE_BYTES];
};

/* A program started that the daemon should look at while it still runs. */
struct exec_record {
    struct record_header header;
    uint64_t time_ns;
    uint64_t executable_key; /* one file in one cgroup */
    uint64_t cgroup_id;
    uint32_t pid;
    uint32_t padding;
};

enum walk_state {
    WALK_COMPLETE,
    WALK_TRUNCATED,
    WALK_FAILED,
    WALK_NEEDS_RULE, /* handed over */
    WALK_NEEDS_VIEW, /* handed over, and the process's view is missing or out of date */
};

struct native_frame {
    uint64_t pc; /* as in struct unwind_cursor */
    uint64_t sp;
};

#define MAX_RUNTIME_WORDS 4096
#define SAMPLE_WORDS (MAX_KERNEL_DEPTH + MAX_RUNTIME_WORDS + 2 * MAX_STACK_DEPTH)

struct sample_record {
    struct record_header header;
    uint64_t time_ns;
    uint64_t process_key; /* one program run by one process; the key of its view */
    uint64_t initial_sp;
    uint64_t files_digest; /* hash_mix over the native frames' file IDs, as BPF saw them */
    uint64_t copied_until; /* of a hand-over's stack */
    uint64_t cgroup_id;    /* of the process, in the unified hierarchy */
    uint32_t pid, tid, uid;
    uint32_t slot, slot_generation, evicted_repeats; /* hand-overs take no slot */
    char comm[COMM_BYTES], thread[COMM_BYTES];
    uint16_t kernel_depth;
    uint16_t native_depth; /* of a hand-over: the frames below its registers */
    uint16_t runtime_words;
    uint8_t state;
    uint8_t failure;
    uint8_t runtime; /* whose walker ran */
    uint8_t runtime_error;
    bool runtime_truncated;
    bool in_kernel;
    uint8_t padding[4];
    uint64_t
        words[]; /* kernel addresses, the runtime's words, struct native_frames; each leaf first */
};

static inline bool sample_is_handover(const struct sample_record *sample)
{
    return sample->state >= WALK_NEEDS_RULE;
}
