/* Getting a sample to user space: as a count, as a record, or as a hand-over with its stack. */
#pragma once

#include "bpf/state.bpf.h"

#define UNKNOWN_STACK_COPY_BYTES (32 * 1024ULL)
#define ROOT_END_PAGES 32
#define MAX_PLAUSIBLE_STACK_BYTES (64ULL << 20)

static __always_inline uint64_t ring_fill(void)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

/* A wake-up costs more than a sample, so the daemon drains on a timer until the ring fills; or
 * until one process has lacked a view so often in a row that it will probably run on. */
#define HANDOVERS_WORTH_A_WAKEUP 4

static __always_inline bool send_sample(struct scratch *scratch)
{
    uint64_t words = scratch->word_count;
    if (!index_below(&words, SAMPLE_WORDS + 1))
        return false;
    uint64_t flags =
        ring_fill() > settings.wakeup_bytes || scratch->streak.length == HANDOVERS_WORTH_A_WAKEUP
            ? BPF_RB_FORCE_WAKEUP
            : BPF_RB_NO_WAKEUP;
    return !bpf_ringbuf_output(&ring, &scratch->sample,
                               sizeof scratch->sample + words * sizeof(uint64_t), flags);
}

static __always_inline bool count_sample(struct scratch *scratch, struct cpu_counts *cpu)
{
    struct sample_record *sample = &scratch->sample;
    scratch->streak.length = 0;
    uint64_t hash = hash_mix(scratch->stack_hash, sample->files_digest);
    hash = hash_mix(hash, (uint64_t)sample->state << 8 | sample->failure);
    hash = hash_mix(hash, sample->time_ns >> COUNT_EPOCH_SHIFT);

    volatile struct count_slot *slot = &cpu->slots[hash % COUNT_SLOTS];
    uint64_t state = slot->state;
    if (slot->stack_hash == hash) {
        slot->state = state + 1;
        return true;
    }
    sample->slot = hash % COUNT_SLOTS;
    sample->slot_generation = (uint32_t)(state >> 32) + 1;
    sample->evicted_repeats = (uint32_t)state;
    if (!send_sample(scratch))
        return false;
    slot->stack_hash = hash;
    slot->state = (uint64_t)sample->slot_generation << 32;
    return true;
}

/* Returns 0 when the ring has no room. A page that was never touched is simply left out. */
__noinline int send_stack_page(uint64_t address)
{
    if (ring_fill() > settings.stack_limit_bytes)
        return 0;
    struct stack_page_record *page = bpf_ringbuf_reserve(&ring, sizeof *page, 0);
    if (!page)
        return 0;
    page->header = (struct record_header){RECORD_STACK_PAGE, bpf_get_smp_processor_id()};
    page->address = address;
    if (unwind_read(NULL, address, page->bytes, sizeof page->bytes))
        bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
    return 1;
}

/* The main thread's stack ends where it began; glibc and musl put a thread's descriptor just above
 * its stack. Anything else is a coroutine or a signal stack, of unknown size. */
static __always_inline uint64_t live_stack_bytes(const struct scratch *scratch, uint64_t begin)
{
    uint64_t to_initial = scratch->cursor.initial_sp - begin;
    uint64_t to_thread = scratch->thread_pointer - begin;
    uint64_t bytes = to_initial < to_thread ? to_initial : to_thread;
    return bytes > MAX_PLAUSIBLE_STACK_BYTES ? UNKNOWN_STACK_COPY_BYTES
                                             : (bytes | (STACK_PAGE_BYTES - 1)) + 1;
}

/* Sends pages from outside the hand-over's range, as far as there is room for them. */
__noinline int send_other_pages(uint64_t address, uint64_t bytes)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return 0;
    uint64_t first = address / STACK_PAGE_BYTES;
    FOR_BOUNDED (i, MAX_CHAIN_PAGES, (address + bytes - 1) / STACK_PAGE_BYTES + 1 - first)
        if (++scratch->chain.pages > MAX_CHAIN_PAGES ||
            !send_stack_page((first + i) * STACK_PAGE_BYTES))
            return 0;
    return 1;
}

/* Sends what leads from a Go thread's current `g` to its goroutine's stack; and that stack, if the
 * thread has left it. Returns 0 if this is no `g`. */
__noinline int send_goroutine(uint64_t current)
{
    struct goroutine_place goroutine;
    uint64_t self = 0;
    if (!goroutine_find(NULL, current, &goroutine))
        return ARCH_HAS_LINK_REGISTER &&
               unwind_read(NULL, current + offsetof(struct goroutine, self), &self, sizeof self) &&
               self == current && send_other_pages(current, sizeof(struct goroutine));
    send_other_pages(current, sizeof(struct goroutine));
    send_other_pages(goroutine.thread, GO_CURRENT_OFFSET + 16);
    send_other_pages(goroutine.address, sizeof(struct goroutine));
    send_other_pages(goroutine.sp - 8, goroutine.stack_high - goroutine.sp + 8);
    return 1;
}

/* C code reuses the register, but Go also keeps `g` in the program's first thread-local word. Only
 * arm64 needs it there, where a call to C breaks the chain of frame pointers. */
static __always_inline void send_go_pages(const struct scratch *scratch)
{
    uint64_t current = 0;
    if (!send_goroutine(scratch->cursor.registers[ARCH_GOROUTINE]) && ARCH_HAS_LINK_REGISTER &&
        unwind_read(NULL, scratch->thread_pointer + 16, &current, sizeof current))
        send_goroutine(current);
}

/* Go calls its runtime, C and the vDSO on another stack, and a goroutine's has no known end. But
 * its frame pointers lead through all of them, so each page that they touch is sent too. */
__noinline int send_next_frames_page(void)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return 0;
    uint64_t fp = scratch->chain.fp;
    if (fp % 8 || !unwind_read(NULL, fp, &scratch->chain.fp, sizeof fp))
        return 0;
    for (uint64_t word = 0; word < 2; word++) {
        uint64_t page = (fp + 8 * word) & ~(STACK_PAGE_BYTES - 1);
        if (page == scratch->chain.last_page ||
            (page >= scratch->chain.copy_begin && page < scratch->sample.copied_until))
            continue;
        if (++scratch->chain.pages > MAX_CHAIN_PAGES || !send_stack_page(page))
            return 0;
        scratch->chain.last_page = page;
    }
    return scratch->chain.fp != fp;
}

DEFINE_LOOP(send_frame_pages, send_next_frames_page)

/* A signal stack's first frame holds the stack's own address and size, and after those the context
 * of the interrupted code. How far from the top that is depends on the CPU's vector registers. */
__noinline int find_interrupted_stack_step(void)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return 0;
    struct {
        uint64_t base, flags, size;
    } saved;
    uint64_t at = scratch->signal.position -= 16;
    if (at < scratch->cursor.registers[ARCH_SP])
        return 0;
    if (!unwind_read(NULL, at, &saved, sizeof saved) || saved.base != scratch->signal.base ||
        saved.size != scratch->signal.size)
        return 1;
    uint64_t context = at - ARCH_SIGNAL_STACK_OFFSET + ARCH_SIGNAL_CONTEXT_OFFSET;
    unwind_read(NULL, context + offsetof(struct arch_signal_context, sp),
                &scratch->signal.interrupted_sp, sizeof(uint64_t));
    return 0;
}

DEFINE_LOOP(find_interrupted_stack, find_interrupted_stack_step)

/* If the sample is on a signal stack, sends the leaf end of the stack that the signal came from. */
__noinline int send_interrupted_stack(void)
{
    struct scratch *scratch = this_scratch();
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    if (!scratch)
        return 0;
    scratch->signal.base = BPF_CORE_READ(task, sas_ss_sp);
    scratch->signal.size = BPF_CORE_READ(task, sas_ss_size);
    if (scratch->cursor.registers[ARCH_SP] - scratch->signal.base >= scratch->signal.size)
        return 0;
    scratch->signal.position = (scratch->signal.base + scratch->signal.size) & ~15ULL;
    scratch->signal.interrupted_sp = 0;
    find_interrupted_stack();
    if (!scratch->signal.interrupted_sp)
        return 0;
    uint64_t begin = (scratch->signal.interrupted_sp - ARCH_RED_ZONE) & ~(STACK_PAGE_BYTES - 1);
    return send_other_pages(begin, live_stack_bytes(scratch, begin));
}

__noinline int hand_over(void)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return 0;
    struct sample_record *sample = &scratch->sample;
    if (sample->state != WALK_NEEDS_VIEW || scratch->streak.process_key != sample->process_key)
        scratch->streak.length = 0;
    scratch->streak.length++;
    scratch->streak.process_key = sample->process_key;
    struct handover_record *handover = bpf_ringbuf_reserve(&ring, sizeof *handover, 0);
    if (!handover)
        return 0;
    uint64_t address =
        (scratch->cursor.registers[ARCH_SP] - ARCH_RED_ZONE) & ~(STACK_PAGE_BYTES - 1);
    /* Of a stack that is too large, the leaf end is enough to learn it. With its root end too, it
     * is whole at once if one frame has the bulk, as in rustc. */
    uint64_t root = address + live_stack_bytes(scratch, address);
    bool is_cut = root - address > MAX_STACK_COPY_BYTES;
    uint64_t end = is_cut ? address + RESTART_BYTES + 2 * STACK_PAGE_BYTES : root;
    handover->header = (struct record_header){RECORD_HANDOVER, sample->header.cpu};
    __builtin_memcpy(handover->registers, scratch->cursor.registers, sizeof handover->registers);
    handover->is_in_call = scratch->restart_is_in_call;
    handover->fp_state = scratch->restart_fp_state;
    handover->stack_begin = address;
    handover->stack_end = end;
    scratch->chain.copy_begin = address;
    bpf_ringbuf_submit(handover, BPF_RB_NO_WAKEUP);

#pragma nounroll
    for (uint64_t i = 0; i < MAX_STACK_COPY_BYTES / STACK_PAGE_BYTES; i++) {
        if (address == end || !send_stack_page(address))
            break;
        address += STACK_PAGE_BYTES;
    }
    sample->copied_until = address;
    scratch->chain.fp = scratch->cursor.registers[ARCH_FP];
    scratch->chain.last_page = scratch->chain.pages = 0;
    if (is_cut)
        send_other_pages(root - ROOT_END_PAGES * STACK_PAGE_BYTES,
                         ROOT_END_PAGES * STACK_PAGE_BYTES);
    send_interrupted_stack();
    send_go_pages(scratch);
    send_frame_pages();
    sample->files_digest = scratch->restart_digest;
    scratch->word_count -= 2 * (sample->native_depth - scratch->restart_depth);
    sample->native_depth = (uint16_t)scratch->restart_depth;
    return send_sample(scratch);
}
