#include "aggregate/unwind/host_walk.h"

#include "aggregate/binary/cfi_evaluate.h"
#include "aggregate/binary/machine_code.h"
#include "aggregate/binary/rule_compile.h"
#include "bpf/unwind_step.h"

struct walk {
    struct native_stack *stack;
    const struct stack_copy *copy;
    bool read_beyond_copy;
    struct unwind_cursor cursor;
    /* The cursor follows only three registers. The others are brought up to date, from the frame
     * at `full_index`, only when a rule needs one. */
    struct frame_registers full;
    size_t full_index;
};

static bool read_copy(void *memory, uint64_t address, void *out, uint32_t size)
{
    struct walk *walk = memory;
    walk->read_beyond_copy = !stack_copy_spans(walk->copy, address, size);
    return stack_copy_read(walk->copy, address, out, size);
}

UNWIND_INLINE bool unwind_read(void *memory, uint64_t address, void *out, uint32_t size)
{
    return read_copy(memory, address, out, size);
}

struct full_step {
    enum unwind_failure failure; /* FAILURE_UNSUPPORTED_CFA if there is a row but it is no use */
    struct frame_registers caller;
    uint64_t return_column;
    bool is_signal_frame;
};

static struct full_step apply_full_row(struct walk *walk, const struct placed_frame *frame)
{
    struct full_step step = {.failure = FAILURE_FILE_UNREADABLE};
    struct binary *binary = frame->region->binary;
    if (!binary || !binary_lock(binary))
        return step;
    struct cfi_function function;
    struct cfi_row row;
    step.failure = binary_row_at(binary, frame_file_offset(frame), &function, &row);
    if (!step.failure) {
        struct cfi_frame context = {&walk->full, read_copy, walk};
        step.return_column = function.common.return_column;
        step.is_signal_frame = function.common.is_signal_frame;
        if (!cfi_apply_row(&row, &context, &step.caller))
            step.failure = FAILURE_UNSUPPORTED_CFA;
    }
    binary_unlock(binary);
    return step;
}

/* A caller's own return address is not the one that its link register has now. */
static void enter_caller(struct walk *walk, struct frame_registers caller, uint64_t address)
{
    walk->full = caller;
    walk->full.known &= ~(UINT64_C(1) << ARCH_RETURN);
    frame_register_set(&walk->full, ARCH_PC, address);
    walk->full_index++;
}

static void recover_registers(struct walk *walk)
{
    while (walk->full_index + 1 < walk->stack->depth) {
        const struct placed_frame *frame = &walk->stack->frames[walk->full_index];
        enter_caller(walk, apply_full_row(walk, frame).caller, frame[1].pc + 1);
        frame_register_set(&walk->full, ARCH_SP, frame[1].sp);
    }
    if (unwind_load_fp(&walk->cursor, walk) == UNWIND_CALLER)
        frame_register_set(&walk->full, ARCH_FP, walk->cursor.fp);
    walk->read_beyond_copy = false;
}

static enum unwind_result finish_full_step(struct walk *walk, const struct full_step *step)
{
    struct unwind_cursor *cursor = &walk->cursor;
    uint64_t sp = step->caller.values[ARCH_SP];
    uint64_t address = 0;
    uint8_t failure = unwind_check_cfa(cursor, sp, true);
    if (!failure && !frame_register(&step->caller, step->return_column, &address))
        failure = FAILURE_PREVIOUS_RIP_ZERO;
    if (failure)
        return unwind_fail(cursor, failure);

    enter_caller(walk, step->caller, address);
    cursor->fp_state =
        frame_register(&step->caller, ARCH_FP, &cursor->fp) ? FP_STATE_VALUE : FP_STATE_UNKNOWN;
    return unwind_return(cursor, address + step->is_signal_frame, sp, FAILURE_MAPPING_NOT_FOUND);
}

static bool is_return_site(const struct process_memory *memory, uint64_t pc)
{
    struct code_region region = {process_memory_find(memory, pc), NULL};
    if (!region.mapping)
        return false;
    region.binary = mapping_binary(region.mapping, &memory->process->lineage);
    uint64_t offset = frame_file_offset(&(struct placed_frame){pc + 1, 0, &region});
    bool is_site = !region.binary || machine_code_is_return_site(region.binary->elf, offset);
    binary_unref(region.binary);
    return is_site;
}

enum trial { TRIAL_PASSES, TRIAL_FAILS, TRIAL_UNREADABLE };

/* Whether the rule leads to a call on this stack. */
static enum trial try_rule(struct walk *walk, const struct unwind_rule *rule)
{
    struct unwind_cursor cursor = walk->cursor;
    enum unwind_result result = unwind_step(&cursor, rule, walk);
    if (result != UNWIND_CALLER)
        return result == UNWIND_ROOT ? TRIAL_PASSES : TRIAL_UNREADABLE;
    return is_return_site(walk->stack->memory, cursor.pc) ? TRIAL_PASSES : TRIAL_FAILS;
}

/* No path leads on from a jump through a register, and none back in a function that has no frame.
 * There the stack pointer is as the call left it, off the boundary that frames with calls keep. */
static bool derive_rule(const struct unwind_cursor *cursor, const struct elf_file *file,
                        uint64_t offset, struct unwind_rule *rule)
{
    *rule = rule_of_bare_frame(0);
    return machine_code_derive_rule(file, offset, !cursor->interrupted, rule) ||
           (!ARCH_HAS_LINK_REGISTER && cursor->interrupted && cursor->sp % 16 == 8 &&
            machine_code_runs_into_jump(file, offset));
}

/* Replaces the frame pointer's `rule` by the one that the instructions give, if that passes. False
 * if the outcome holds for this frame only. */
static bool read_instructions(struct walk *walk, const struct placed_frame *frame,
                              struct unwind_rule *rule)
{
    const struct unwind_cursor *cursor = &walk->cursor;
    const struct elf_file *file = frame->region->binary->elf;
    uint64_t offset = frame_file_offset(frame) + !cursor->interrupted;
    bool follows_clone = cursor->interrupted && machine_code_follows_clone(file, offset);
    struct unwind_rule derived = {.kind = RULE_ROOT};
    bool is_new_thread = follows_clone && !cursor->registers[ARCH_RESULT];
    if (unwind_at_entry(cursor, false) ||
        !(is_new_thread || derive_rule(cursor, file, offset, &derived)))
        return !follows_clone;
    /* V8's builtins lose the frame pointer on some paths, and their callers need it. */
    if (derived.fp_place == FP_ELSEWHERE && try_rule(walk, rule) == TRIAL_PASSES)
        return !follows_clone;
    enum trial trial = derived.kind == RULE_TABLE ? try_rule(walk, &derived) : TRIAL_PASSES;
    if (trial == TRIAL_PASSES)
        *rule = derived;
    return !follows_clone && trial != TRIAL_UNREADABLE;
}

/* The rule for code that the table leaves to the host, as far as one can be given. */
static struct unwind_rule exact_rule(struct walk *walk, const struct placed_frame *frame,
                                     struct rule_cache *rules)
{
    struct binary *binary = frame->region->binary;
    struct unwind_rule rule = {.kind = RULE_FRAME_POINTER, .failure = FAILURE_FILE_UNREADABLE};
    if (!binary || !binary_lock(binary))
        return rule;
    uint64_t offset = frame_file_offset(frame);
    struct cfi_function function;
    struct cfi_row row;
    rule.failure = binary_row_at(binary, offset, &function, &row);
    uint64_t address = 0;
    uint64_t until = 0;
    elf_file_code_address(binary->elf, offset, &address);
    if (!rule.failure)
        rule = rule_from_row(&row, &function.common);
    else if (go_table_rule(binary_go(binary), address, &until, &rule) && rule_is_missing(&rule))
        rule.kind = RULE_FRAME_POINTER;
    binary_unlock(binary);
    if (rule_is_missing(&rule) ? read_instructions(walk, frame, &rule) : rule.kind != RULE_HOST)
        rule_cache_put(rules, binary, offset, &rule);
    return rule;
}

static enum unwind_result step_with_all_registers(struct walk *walk,
                                                  const struct placed_frame *frame,
                                                  const struct unwind_rule *rule)
{
    struct unwind_cursor *cursor = &walk->cursor;
    recover_registers(walk);
    bool has_fp = frame_register(&walk->full, ARCH_FP, &cursor->fp);
    if (has_fp)
        cursor->fp_state = FP_STATE_VALUE;
    enum unwind_result result = unwind_step(cursor, rule, walk);
    if (result != UNWIND_NEEDS_HOST)
        return result;

    struct full_step step = apply_full_row(walk, frame);
    if (!step.failure)
        return finish_full_step(walk, &step);
    bool needs_fp = rule_is_missing(rule) || rule->cfa_register == ARCH_FP;
    return unwind_fail(cursor, needs_fp && !has_fp ? FAILURE_UNSUPPORTED_FP_ACTION : step.failure);
}

static enum unwind_result step(struct walk *walk, const struct placed_frame *frame,
                               struct rule_cache *rules)
{
    if (walk->cursor.interrupted) {
        walk->full.known = (UINT64_C(1) << ARCH_REGISTER_COUNT) - 1;
        memcpy(walk->full.values, walk->cursor.registers, sizeof walk->full.values);
        walk->full_index = walk->stack->depth - 1;
    }
    struct unwind_rule rule = {.kind = RULE_HOST};
    if (!region_is_unreadable(frame->region))
        rule = rule_cache_get(rules, frame->region->binary, frame_file_offset(frame));
    if (rule.kind == RULE_HOST)
        rule = exact_rule(walk, frame, rules);
    walk->read_beyond_copy = false;
    enum unwind_result result = unwind_step(&walk->cursor, &rule, walk);
    if (result == UNWIND_NEEDS_HOST)
        result = step_with_all_registers(walk, frame, &rule);
    if (result == UNWIND_FAILED && walk->read_beyond_copy)
        walk->cursor.failure = FAILURE_STACK_NOT_COPIED;
    return result;
}

void host_walk(struct native_stack *stack, const struct stack_copy *copy, uint64_t initial_sp,
               struct rule_cache *rules)
{
    struct walk walk = {.stack = stack, .copy = copy, .cursor.initial_sp = initial_sp};
    struct unwind_cursor *cursor = &walk.cursor;
    memcpy(cursor->registers, copy->registers, sizeof cursor->registers);
    unwind_begin(cursor);
    if (copy->is_in_call) {
        unwind_return(cursor, cursor->pc + 1, cursor->sp, FAILURE_MAPPING_NOT_FOUND);
        walk.full_index = stack->depth;
        frame_register_set(&walk.full, ARCH_SP, cursor->sp);
        cursor->fp_state = copy->fp_state;
        if (cursor->fp_state == FP_STATE_VALUE)
            frame_register_set(&walk.full, ARCH_FP, cursor->fp);
    }

    enum unwind_result result = UNWIND_CALLER;
    while (result == UNWIND_CALLER) {
        const struct placed_frame *frame =
            native_stack_push(stack, cursor->pc, cursor->sp, cursor->failure);
        if (!frame)
            return;
        result = step(&walk, frame, rules);
    }
    if (result == UNWIND_ROOT)
        stack->state = WALK_COMPLETE;
    else
        native_stack_fail(stack, cursor->failure);
}
