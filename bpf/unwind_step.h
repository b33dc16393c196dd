/* One step from a frame to its caller. This source is compiled for BPF, where it reads the live
 * stack, and for the host, where it reads a copy. Whoever includes it defines unwind_read(). */
#pragma once

#include "bpf/failure.h"
#include "bpf/goroutine.h"
#include "bpf/rule.h"

/* A frame pointer further above the stack pointer than this is taken for ordinary data. */
#define UNWIND_MAX_FRAME_BYTES (8U << 20)

/* The dynamic loader, run as a command, drops its own arguments from the initial stack. */
#define UNWIND_ENTRY_SLACK_BYTES 256

enum unwind_fp_state {
    FP_STATE_VALUE,
    FP_STATE_SLOT, /* `fp` is where it is saved; most frames never need it read */
    FP_STATE_UNKNOWN,
};

struct unwind_cursor {
    uint64_t pc; /* inside the instruction: a return address less one */
    uint64_t sp;
    uint64_t fp;
    uint64_t initial_sp; /* the stack pointer with which the program was entered */
    uint8_t fp_state;
    bool interrupted; /* stopped by a tick or signal, not in a call: `registers` is valid */
    uint8_t failure;  /* why a step failed; after a good one, what to report if `pc` is unmapped */
    bool sp_is_bound; /* the true one may be higher; only with a link register */
    uint64_t registers[ARCH_REGISTER_COUNT];
};

enum unwind_result {
    UNWIND_CALLER,
    UNWIND_ROOT,
    UNWIND_NEEDS_HOST, /* the cursor is still at the same frame */
    UNWIND_FAILED,
};

/* Puts the cursor at the frame that `registers` describes. */
UNWIND_INLINE void unwind_begin(struct unwind_cursor *cursor)
{
    cursor->pc = cursor->registers[ARCH_PC];
    cursor->sp = cursor->registers[ARCH_SP];
    cursor->fp = cursor->registers[ARCH_FP];
    cursor->fp_state = FP_STATE_VALUE;
    cursor->interrupted = true;
    cursor->sp_is_bound = false;
    cursor->failure = FAILURE_PC_NOT_COVERED;
}

UNWIND_INLINE enum unwind_result unwind_fail(struct unwind_cursor *cursor, uint8_t failure)
{
    cursor->failure = failure;
    return UNWIND_FAILED;
}

UNWIND_INLINE enum unwind_result unwind_return(struct unwind_cursor *cursor, uint64_t address,
                                               uint64_t sp, uint8_t failure_if_unmapped)
{
    /* Coroutine libraries end their stacks with 0, but so does any junk: it proves no root, unless
     * an entry stub has jumped here. */
    if (!address)
        return sp == cursor->initial_sp ? UNWIND_ROOT : unwind_fail(cursor, FAILURE_PC_NOT_COVERED);
    cursor->pc = arch_code_address(address, cursor->initial_sp) - 1;
    cursor->sp = sp;
    if (ARCH_HAS_LINK_REGISTER)
        cursor->sp_is_bound = false;
    cursor->interrupted = false;
    cursor->failure = failure_if_unmapped;
    return UNWIND_CALLER;
}

/* Debian's ld.so, musl and older glibc have no rule for their entry stubs, but nothing can be above
 * a frame that starts where the stack does. The stub itself may have pushed a pair of words. */
UNWIND_INLINE bool unwind_at_entry(const struct unwind_cursor *cursor, bool is_entry_stub)
{
    return cursor->sp - cursor->initial_sp < UNWIND_ENTRY_SLACK_BYTES ||
           (is_entry_stub && cursor->sp + 16 == cursor->initial_sp);
}

UNWIND_INLINE enum unwind_result unwind_load_fp(struct unwind_cursor *cursor, void *memory)
{
    if (cursor->fp_state == FP_STATE_UNKNOWN)
        return UNWIND_NEEDS_HOST;
    uint64_t fp = cursor->fp;
    if (cursor->fp_state == FP_STATE_SLOT && !unwind_read(memory, fp, &fp, sizeof fp))
        return unwind_fail(cursor, FAILURE_PREVIOUS_RBP_ZERO);
    cursor->fp = fp;
    cursor->fp_state = FP_STATE_VALUE;
    return UNWIND_CALLER;
}

/* Code that counts on a scratch register across a call knows that its callees leave it alone. */
UNWIND_INLINE bool unwind_is_scratch(uint64_t number)
{
    return number < ARCH_RETURN && !(ARCH_CALLEE_SAVED >> number & 1);
}

UNWIND_INLINE enum unwind_result unwind_register(struct unwind_cursor *cursor, void *memory,
                                                 uint64_t number, uint64_t *value)
{
    enum unwind_result result = UNWIND_CALLER;
    if (number == ARCH_SP) {
        *value = cursor->sp;
    } else if (number == ARCH_FP) {
        result = unwind_load_fp(cursor, memory);
        *value = cursor->fp;
    } else if (number < ARCH_REGISTER_COUNT && (cursor->interrupted || unwind_is_scratch(number))) {
        *value = cursor->registers[number];
    } else {
        result = UNWIND_NEEDS_HOST;
    }
    return result;
}

/* A call pushes something, so only an interrupted frame can be empty (vfork pops its return
 * address). A frame address loaded from memory may lie on another stack. */
UNWIND_INLINE uint8_t unwind_check_cfa(const struct unwind_cursor *cursor, uint64_t cfa,
                                       bool may_switch_stacks)
{
    if (!cfa)
        return FAILURE_PREVIOUS_RSP_ZERO;
    if (cfa == cursor->sp ? !cursor->interrupted : cfa < cursor->sp && !may_switch_stacks)
        return FAILURE_NO_PROGRESS;
    return FAILURE_NONE;
}

/* A frame record may be anywhere in its frame, so a step by it gives no exact stack pointer. But if
 * the caller has a record too, the frame pointer is at that, and its rule says where that is. */
UNWIND_INLINE void unwind_settle_sp(struct unwind_cursor *cursor, const struct unwind_rule *rule)
{
    uint64_t sp = cursor->fp - (uint64_t)((int64_t)rule->fp_offset + rule->cfa_offset);
    if (rule->cfa_register == ARCH_SP && rule->fp_place == FP_AT_CFA &&
        rule->ra_offset == (int64_t)rule->fp_offset + 8 && sp - cursor->sp < UNWIND_MAX_FRAME_BYTES)
        cursor->sp = sp;
}

UNWIND_INLINE enum unwind_result unwind_by_table(struct unwind_cursor *cursor,
                                                 const struct unwind_rule *rule, void *memory)
{
    if (ARCH_HAS_LINK_REGISTER && cursor->sp_is_bound)
        unwind_settle_sp(cursor, rule);
    uint64_t cfa = 0;
    enum unwind_result result = unwind_register(cursor, memory, rule->cfa_register, &cfa);
    if (result == UNWIND_CALLER && rule->fp_place == FP_AT_FP)
        result = unwind_load_fp(cursor, memory);
    if (result != UNWIND_CALLER)
        return result;

    cfa += (uint64_t)(int64_t)rule->cfa_offset;
    if (rule->cfa_indirect) {
        if (!unwind_read(memory, cfa, &cfa, sizeof cfa))
            return unwind_fail(cursor, FAILURE_UNSUPPORTED_CFA);
        cfa += (uint64_t)(int64_t)rule->cfa_addend;
    } else if (rule->kind == RULE_PLT && (int16_t)(cursor->pc % 16) >= rule->cfa_addend) {
        cfa += sizeof cfa;
    }
    uint8_t failure =
        unwind_check_cfa(cursor, cfa, rule->cfa_indirect || rule->kind == RULE_SWITCH);
    if (failure)
        return unwind_fail(cursor, failure);

    uint64_t address = 0;
    if (rule->ra_register != RULE_RA_IN_MEMORY)
        result = unwind_register(cursor, memory, rule->ra_register, &address);
    else if (!unwind_read(memory, cfa + (uint64_t)(int64_t)rule->ra_offset, &address, 8))
        result = unwind_fail(cursor, FAILURE_PREVIOUS_RIP_ZERO);
    if (result != UNWIND_CALLER)
        return result;

    if (rule->fp_place == FP_ELSEWHERE) {
        cursor->fp_state = FP_STATE_UNKNOWN;
    } else if (rule->fp_place != FP_UNCHANGED) {
        cursor->fp = rule->fp_place == FP_AT_CFA ? cfa : cursor->fp;
        cursor->fp += (uint64_t)(int64_t)rule->fp_offset;
        cursor->fp_state = FP_STATE_SLOT;
    }
    return unwind_return(cursor, address, cfa, FAILURE_MAPPING_NOT_FOUND);
}

UNWIND_INLINE enum unwind_result
unwind_by_frame_pointer(struct unwind_cursor *cursor, const struct unwind_rule *rule, void *memory)
{
    uint8_t why_no_rule = rule->failure;
    if (unwind_at_entry(cursor, rule->kind == RULE_ENTRY))
        return UNWIND_ROOT;
    enum unwind_result result = unwind_load_fp(cursor, memory);
    if (result != UNWIND_CALLER)
        return result;

    uint64_t frame = cursor->fp;
    uint64_t address = 0;
    if (frame - cursor->sp > UNWIND_MAX_FRAME_BYTES || frame % 8)
        return unwind_fail(cursor, why_no_rule);
    if (!unwind_read(memory, frame, &cursor->fp, sizeof cursor->fp))
        return unwind_fail(cursor, FAILURE_RBP_FAILED);
    if (!unwind_read(memory, frame + 8, &address, sizeof address))
        return unwind_fail(cursor, FAILURE_RA_FAILED);
    result = unwind_return(cursor, address, frame + 16, why_no_rule);
    cursor->sp_is_bound = ARCH_HAS_LINK_REGISTER;
    return result;
}

UNWIND_INLINE enum unwind_result unwind_by_signal(struct unwind_cursor *cursor, void *memory)
{
    struct arch_signal_context context;
    if (!unwind_read(memory, cursor->sp + ARCH_SIGNAL_CONTEXT_OFFSET, &context, sizeof context))
        return unwind_fail(cursor, FAILURE_PREVIOUS_RIP_ZERO);
    arch_registers_from_signal(cursor->registers, &context);
    unwind_begin(cursor);
    return UNWIND_CALLER;
}

/* The function that asked for more stack has no frame yet, and is taken up as if interrupted. */
UNWIND_INLINE enum unwind_result unwind_to_goroutine(struct unwind_cursor *cursor, void *memory)
{
    struct goroutine_place goroutine;
    if (!goroutine_find(memory, cursor->registers[ARCH_GOROUTINE], &goroutine))
        return UNWIND_ROOT;
    cursor->registers[ARCH_RETURN] = goroutine.link;
    cursor->registers[ARCH_PC] = goroutine.pc - 1;
    cursor->registers[ARCH_SP] = goroutine.sp;
    cursor->registers[ARCH_FP] = goroutine.fp;
    unwind_begin(cursor);
    return UNWIND_CALLER;
}

/* Before Go 1.21, arm64's systemstack clears the frame pointer, but the goroutine has it. */
UNWIND_INLINE void unwind_recover_go_fp(struct unwind_cursor *cursor, void *memory)
{
    struct goroutine_place goroutine;
    if (unwind_load_fp(cursor, memory) == UNWIND_CALLER && !cursor->fp &&
        goroutine_find(memory, cursor->registers[ARCH_GOROUTINE], &goroutine))
        cursor->fp = goroutine.fp;
}

/* arm64's asmcgocall keeps the goroutine and its depth in that stack, which a callback may move; or
 * no goroutine, and the stack pointer itself. The caller is taken up as if interrupted, so that a
 * hand-over restarts there. */
UNWIND_INLINE enum unwind_result unwind_from_c(struct unwind_cursor *cursor,
                                               const struct unwind_rule *rule, void *memory)
{
    uint64_t saved[2];
    uint64_t top = 0;
    if (!unwind_read(memory, cursor->sp, saved, sizeof saved) ||
        (saved[0] && !unwind_read(memory, saved[0] + 8, &top, sizeof top)))
        return unwind_fail(cursor, FAILURE_UNSUPPORTED_CFA);
    uint64_t sp = saved[0] ? top - saved[1] : saved[1];
    if (!unwind_read(memory, sp - 8, saved, sizeof saved))
        return unwind_fail(cursor, FAILURE_PREVIOUS_RIP_ZERO);
    cursor->registers[ARCH_FP] = saved[0];
    cursor->registers[ARCH_PC] = saved[1] - 1;
    cursor->registers[ARCH_SP] = sp + (uint64_t)(int64_t)rule->cfa_offset;
    unwind_begin(cursor);
    return UNWIND_CALLER;
}

/* On arm64, Go's signal handler makes up a call, in a function that may have no frame. */
UNWIND_INLINE enum unwind_result unwind_past_injected_call(struct unwind_cursor *cursor,
                                                           void *memory)
{
    enum unwind_result result = unwind_load_fp(cursor, memory);
    if (result != UNWIND_CALLER ||
        !unwind_read(memory, cursor->sp, &cursor->registers[ARCH_RETURN], sizeof(uint64_t)))
        return unwind_fail(cursor, FAILURE_PREVIOUS_RIP_ZERO);
    cursor->registers[ARCH_FP] = cursor->fp;
    cursor->registers[ARCH_PC] = cursor->pc + 1;
    cursor->registers[ARCH_SP] = cursor->sp + 16;
    unwind_begin(cursor);
    return UNWIND_CALLER;
}

UNWIND_INLINE enum unwind_result unwind_step(struct unwind_cursor *cursor,
                                             const struct unwind_rule *rule, void *memory)
{
    enum unwind_result result;
    if (ARCH_HAS_LINK_REGISTER && rule->kind == RULE_SWITCH)
        unwind_recover_go_fp(cursor, memory);
    switch (rule->kind) {
    case RULE_TABLE:
    case RULE_PLT:
    case RULE_SWITCH:
    case RULE_GO_INJECTED:
        result = unwind_by_table(cursor, rule, memory);
        if (ARCH_HAS_LINK_REGISTER && rule->kind == RULE_GO_INJECTED && result == UNWIND_CALLER)
            return unwind_past_injected_call(cursor, memory);
        return result;
    case RULE_FRAME_POINTER:
    case RULE_ENTRY:
        return unwind_by_frame_pointer(cursor, rule, memory);
    case RULE_SIGNAL:
        return unwind_by_signal(cursor, memory);
    case RULE_GO_GROWTH:
        return unwind_to_goroutine(cursor, memory);
    case RULE_GO_TO_C:
        return ARCH_HAS_LINK_REGISTER ? unwind_from_c(cursor, rule, memory) : UNWIND_NEEDS_HOST;
    case RULE_ROOT:
        return UNWIND_ROOT;
    default:
        return UNWIND_NEEDS_HOST;
    }
}
