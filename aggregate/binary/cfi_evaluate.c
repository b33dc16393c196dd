#include "aggregate/binary/cfi_evaluate.h"

#include <dwarf.h>

#define MAX_EXPRESSION_DEPTH 64
#define MAX_EXPRESSION_STEPS 1024 /* expressions can loop */

struct evaluation {
    const struct cfi_frame *frame;
    struct cursor whole, code;
    unsigned depth;
    uint64_t stack[MAX_EXPRESSION_DEPTH];
};

static void push(struct evaluation *state, uint64_t value)
{
    if (state->depth < MAX_EXPRESSION_DEPTH)
        state->stack[state->depth++] = value;
    else
        cursor_fail(&state->code);
}

static uint64_t pick(struct evaluation *state, unsigned from_top)
{
    if (from_top < state->depth)
        return state->stack[state->depth - 1 - from_top];
    cursor_fail(&state->code);
    return 0;
}

static uint64_t pop(struct evaluation *state)
{
    uint64_t value = pick(state, 0);
    state->depth -= state->depth > 0;
    return value;
}

static void push_register(struct evaluation *state, uint64_t number)
{
    uint64_t value = 0;
    if (!frame_register(state->frame->registers, number, &value))
        cursor_fail(&state->code);
    push(state, value + (uint64_t)cursor_sleb128(&state->code));
}

static void dereference(struct evaluation *state, uint32_t size)
{
    uint64_t value = 0;
    if (size > sizeof value || !state->frame->read(state->frame->memory, pop(state), &value, size))
        cursor_fail(&state->code);
    push(state, value);
}

static void branch(struct evaluation *state, bool taken)
{
    int64_t distance = cursor_signed(&state->code, 2);
    if (!taken || state->code.failed)
        return;
    uint64_t target = (uint64_t)(state->code.at - state->whole.at + distance);
    state->code = state->whole;
    cursor_take(&state->code, target);
}

static void rotate(struct evaluation *state, unsigned count)
{
    uint64_t top = pick(state, 0);
    pick(state, count - 1);
    if (state->code.failed)
        return;
    uint64_t *lowest = &state->stack[state->depth - count];
    memmove(lowest + 1, lowest, (count - 1) * sizeof *lowest);
    *lowest = top;
}

static bool combine(uint8_t opcode, uint64_t a, uint64_t b, uint64_t *result)
{
    int64_t signed_a = (int64_t)a;
    int64_t signed_b = (int64_t)b;
    if ((opcode == DW_OP_div || opcode == DW_OP_mod) && !b)
        return false;
    switch (opcode) {
        /* clang-format off */
    case DW_OP_and: *result = a & b; return true;
    case DW_OP_or: *result = a | b; return true;
    case DW_OP_xor: *result = a ^ b; return true;
    case DW_OP_plus: *result = a + b; return true;
    case DW_OP_minus: *result = a - b; return true;
    case DW_OP_mul: *result = a * b; return true;
    case DW_OP_div: *result = signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b); return true;
    case DW_OP_mod: *result = a % b; return true;
    case DW_OP_shl: *result = b < 64 ? a << b : 0; return true;
    case DW_OP_shr: *result = b < 64 ? a >> b : 0; return true;
    case DW_OP_shra: *result = (uint64_t)(signed_a >> (b < 64 ? b : 63)); return true;
    case DW_OP_eq: *result = a == b; return true;
    case DW_OP_ne: *result = a != b; return true;
    case DW_OP_lt: *result = signed_a < signed_b; return true;
    case DW_OP_le: *result = signed_a <= signed_b; return true;
    case DW_OP_gt: *result = signed_a > signed_b; return true;
    case DW_OP_ge: *result = signed_a >= signed_b; return true;
    default: return false;
        /* clang-format on */
    }
}

static void apply_binary(struct evaluation *state, uint8_t opcode)
{
    uint64_t b = pop(state);
    uint64_t result = 0;
    if (!combine(opcode, pop(state), b, &result))
        cursor_fail(&state->code);
    push(state, result);
}

static void execute(struct evaluation *state)
{
    struct cursor *code = &state->code;
    uint8_t opcode = cursor_byte(code);
    uint64_t value = 0;
    size_t size = 0;
    switch (opcode) {
    case DW_OP_const1u ... DW_OP_const8s:
        size = (size_t)1 << (opcode - DW_OP_const1u) / 2;
        push(state, opcode % 2 ? (uint64_t)cursor_signed(code, size) : cursor_unsigned(code, size));
        break;
    case DW_OP_abs:
        value = pop(state);
        push(state, (int64_t)value < 0 ? -value : value);
        break;
    case DW_OP_plus_uconst:
        value = pop(state);
        push(state, value + cursor_uleb128(code));
        break;
        /* clang-format off */
    case DW_OP_lit0 ... DW_OP_lit31: push(state, opcode - DW_OP_lit0); break;
    case DW_OP_constu: push(state, cursor_uleb128(code)); break;
    case DW_OP_consts: push(state, (uint64_t)cursor_sleb128(code)); break;
    case DW_OP_breg0 ... DW_OP_breg31: push_register(state, opcode - DW_OP_breg0); break;
    case DW_OP_bregx: push_register(state, cursor_uleb128(code)); break;
    case DW_OP_dup: push(state, pick(state, 0)); break;
    case DW_OP_over: push(state, pick(state, 1)); break;
    case DW_OP_pick: push(state, pick(state, cursor_byte(code))); break;
    case DW_OP_drop: pop(state); break;
    case DW_OP_swap: rotate(state, 2); break;
    case DW_OP_rot: rotate(state, 3); break;
    case DW_OP_deref: dereference(state, sizeof value); break;
    case DW_OP_deref_size: dereference(state, cursor_byte(code)); break;
    case DW_OP_neg: push(state, -pop(state)); break;
    case DW_OP_not: push(state, ~pop(state)); break;
    case DW_OP_skip: branch(state, true); break;
    case DW_OP_bra: branch(state, pop(state)); break;
    case DW_OP_nop: break;
    default: apply_binary(state, opcode);
        /* clang-format on */
    }
}

bool cfi_evaluate(struct cursor expression, const struct cfi_frame *frame, const uint64_t *initial,
                  uint64_t *result)
{
    struct evaluation state = {.frame = frame, .whole = expression, .code = expression};
    if (initial)
        push(&state, *initial);
    for (unsigned steps = 0; steps < MAX_EXPRESSION_STEPS && cursor_left(&state.code); steps++)
        execute(&state);
    *result = pop(&state);
    return !state.code.failed && !cursor_left(&state.code);
}

static bool recover(const struct cfi_value *rule, const struct cfi_frame *frame,
                    const uint64_t *cfa, uint64_t *value)
{
    switch (rule->place) {
    case CFI_IS_REGISTER:
        if (!frame_register(frame->registers, rule->source_register, value))
            return false;
        *value += (uint64_t)rule->offset;
        return true;
    case CFI_IS_CFA:
    case CFI_AT_CFA:
        if (!cfa)
            return false;
        *value = *cfa + (uint64_t)rule->offset;
        break;
    case CFI_IS_EXPRESSION:
    case CFI_AT_EXPRESSION:
        if (!cfi_evaluate(cfi_expression(rule), frame, cfa, value))
            return false;
        break;
    default:
        return false;
    }
    bool is_stored = rule->place == CFI_AT_CFA || rule->place == CFI_AT_EXPRESSION;
    return !is_stored || frame->read(frame->memory, *value, value, sizeof *value);
}

bool cfi_apply_row(const struct cfi_row *row, const struct cfi_frame *frame,
                   struct frame_registers *caller)
{
    uint64_t cfa = 0;
    *caller = (struct frame_registers){0};
    if (!recover(&row->cfa, frame, NULL, &cfa))
        return false;
    frame_register_set(caller, ARCH_SP, cfa);
    for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++) {
        const struct cfi_value *rule = &row->registers[number];
        uint64_t value = 0;
        bool is_kept =
            ARCH_CALLEE_SAVED >> number & 1 || (ARCH_HAS_LINK_REGISTER && number == ARCH_RETURN);
        bool known = rule->place == CFI_UNCHANGED
                         ? is_kept && frame_register(frame->registers, number, &value)
                         : recover(rule, frame, &cfa, &value);
        if (known)
            frame_register_set(caller, number, value);
    }
    return true;
}
