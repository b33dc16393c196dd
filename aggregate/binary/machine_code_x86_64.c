#include "aggregate/binary/machine_code.h"

#define MAX_INSTRUCTIONS 96
#define MAX_INSTRUCTION_BYTES 15

/* Registers as instructions number them. */
enum { MACHINE_SP = 4, MACHINE_FP = 5 };

/* mov $SYS_rt_sigreturn, %rax; syscall */
static const uint8_t sigreturn_code[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};

struct elf_extent machine_code_find_sigreturn(const struct elf_file *file, uint64_t begin,
                                              uint64_t end)
{
    uint8_t code[(1U << RULE_BLOCK_SHIFT) + 2 * sizeof sigreturn_code];
    begin -= MIN(begin, sizeof sigreturn_code - 1);
    size_t size = MIN(MIN(end + sizeof sigreturn_code, file->size) - begin, sizeof code);
    const uint8_t *found = elf_file_read(file, begin, code, size)
                               ? memmem(code, size, sigreturn_code, sizeof sigreturn_code)
                               : NULL;
    if (!found)
        return (struct elf_extent){0};
    /* A handler returns to the first byte, and a return address is looked up one byte earlier. */
    return (struct elf_extent){begin + (uint64_t)(found - code) - 1, sizeof sigreturn_code + 1};
}

static struct unwind_rule rule_by_sp(int64_t cfa_offset)
{
    return (struct unwind_rule){.kind = RULE_TABLE,
                                .cfa_register = ARCH_SP,
                                .cfa_offset = (int32_t)cfa_offset,
                                .ra_register = RULE_RA_IN_MEMORY,
                                .ra_offset = -8};
}

/* In .plt, each stub pushes its number and jumps to the first, which pushes one more word. With
 * indirect branch tracking, the jump through the GOT that comes before that is in .plt.sec. */
bool machine_code_plt_rule(const struct elf_file *file, uint64_t address, uint64_t *until,
                           struct unwind_rule *rule)
{
    enum { FIRST_PUSH_END = 6, STUB_BYTES = 16, PUSH_END = 11, TRACKED_PUSH_END = 9 };
    const struct elf_section *section = elf_file_section_at(file, address);
    if (!section || !elf_section_is_plt(section))
        return false;
    uint64_t start = section->header.sh_addr;
    *until = start + section->header.sh_size;
    *rule = rule_by_sp(8);
    if (!g_str_equal(section->name, ".plt"))
        return true;
    if (address - start < STUB_BYTES) {
        bool has_pushed = address - start >= FIRST_PUSH_END;
        *until = start + (has_pushed ? STUB_BYTES : FIRST_PUSH_END);
        *rule = rule_by_sp(has_pushed ? 24 : 16);
    } else {
        rule->kind = RULE_PLT;
        rule->cfa_addend = elf_file_section(file, ".plt.sec") ? TRACKED_PUSH_END : PUSH_END;
    }
    return true;
}

/* The state of the stack along the path, in terms of the registers at its start. */
struct path {
    uint64_t offset;
    bool sp_from_fp;
    int64_t sp;
    enum { FP_ORIGINAL, FP_FROM_STACK, FP_OVERWRITTEN } fp;
    bool fp_slot_from_fp;
    int64_t fp_slot;
    int64_t pushed_fp_at; /* where this path saved the original; 0: it did not */
    bool has_tested_ax, has_called;
    int64_t call_sp;
};

enum effect { GOES_ON, RETURNS, UNKNOWN };

struct operands {
    unsigned reg; /* a register, or more of the opcode */
    int rm;       /* -1: memory */
};

static struct operands read_operands(struct cursor *code, uint8_t rex)
{
    uint8_t modrm = cursor_byte(code);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7U;
    struct operands operands = {(modrm >> 3 & 7U) | (rex & 4U) << 1, -1};
    if (mode == 3) {
        operands.rm = (int)(base | (rex & 1U) << 3);
        return operands;
    }
    if (base == 4)
        base = cursor_byte(code) & 7U;
    if (mode == 1)
        cursor_take(code, 1);
    else if (mode == 2 || base == 5)
        cursor_take(code, 4);
    return operands;
}

static enum effect write_register(struct path *path, int number)
{
    if (number == MACHINE_FP)
        path->fp = FP_OVERWRITTEN;
    return number == MACHINE_SP ? UNKNOWN : GOES_ON;
}

static enum effect push(struct path *path, int number)
{
    path->sp -= 8;
    if (number == MACHINE_FP && path->fp == FP_ORIGINAL)
        path->pushed_fp_at = path->sp;
    return GOES_ON;
}

static enum effect pop(struct path *path, int number)
{
    if (number == MACHINE_FP) {
        bool is_own_push = !path->sp_from_fp && path->sp && path->pushed_fp_at == path->sp;
        path->fp = is_own_push ? FP_ORIGINAL : FP_FROM_STACK;
        path->fp_slot = path->sp;
        path->fp_slot_from_fp = path->sp_from_fp;
    }
    path->sp += 8;
    return number == MACHINE_SP ? UNKNOWN : GOES_ON;
}

/* Calls are made on a 16-byte boundary. If that does not add up, an earlier one never returns, and
 * the path has run on into the next function. */
static bool is_aligned(const struct path *path, int64_t sp)
{
    return !path->has_called || path->sp_from_fp || (sp - path->call_sp) % 16 == 0;
}

static enum effect call(struct path *path)
{
    bool aligned = is_aligned(path, path->sp);
    path->has_called = true;
    path->call_sp = path->sp;
    return aligned ? GOES_ON : UNKNOWN;
}

static enum effect leave(struct path *path)
{
    if (path->fp != FP_ORIGINAL)
        return UNKNOWN;
    path->sp_from_fp = true;
    path->sp = 0;
    return pop(path, MACHINE_FP);
}

/* Opcodes 80, 81 and 83: arithmetic with a constant. */
static enum effect with_constant(struct path *path, struct cursor *code, uint8_t rex, size_t size)
{
    enum { ADD = 0, SUB = 5, CMP = 7 };
    struct operands operands = read_operands(code, rex);
    int64_t constant = cursor_signed(code, size);
    if (operands.reg == CMP)
        return GOES_ON;
    if (operands.rm != MACHINE_SP || !(rex & 8) || (operands.reg != ADD && operands.reg != SUB))
        return write_register(path, operands.rm);
    path->sp += operands.reg == ADD ? constant : -constant;
    return GOES_ON;
}

/* Opcode FF. A jump through the GOT is a tail call. One through a register may be a switch, unless
 * the register was just tested for a missing weak function, as in crtstuff. */
static enum effect indirect(struct path *path, struct cursor *code, uint8_t rex)
{
    enum { CALL = 2, JUMP = 4, PUSH = 6 };
    bool through_got = cursor_left(code) && (*code->at & 0xc7) == 0x05;
    struct operands operands = read_operands(code, rex);
    if (operands.reg == CALL)
        return call(path);
    if (operands.reg == PUSH)
        return push(path, operands.rm);
    if (operands.reg == JUMP)
        return through_got || (operands.rm == 0 && path->has_tested_ax) ? RETURNS : UNKNOWN;
    return write_register(path, operands.rm);
}

static enum effect two_byte(struct cursor *code, uint8_t rex)
{
    uint8_t opcode = cursor_byte(code);
    if (opcode >= 0x80 && opcode <= 0x8f) /* a conditional jump */
        cursor_take(code, 4);
    else if (opcode == 0x1e) /* endbr64 */
        read_operands(code, rex);
    else if (opcode != 0x05) /* syscall */
        return UNKNOWN;
    return GOES_ON;
}

static enum effect skip(struct cursor *code, size_t size)
{
    cursor_take(code, size);
    return GOES_ON;
}

static enum effect to_memory_or_register(struct path *path, struct cursor *code, uint8_t rex,
                                         size_t constant_size)
{
    int target = read_operands(code, rex).rm;
    cursor_take(code, constant_size);
    return write_register(path, target);
}

/* No-ops are left unknown on purpose: they mostly pad the gap before the next function. */
static enum effect execute(struct path *path, struct cursor *code)
{
    uint8_t opcode = cursor_byte(code);
    size_t word = 4;
    for (; opcode == 0x66 || opcode == 0x2e || opcode == 0x64 || (opcode | 1) == 0xf3;
         opcode = cursor_byte(code))
        word = opcode == 0x66 ? 2 : word;
    uint8_t rex = (opcode & 0xf0) == 0x40 ? opcode : 0;
    opcode = rex ? cursor_byte(code) : opcode;
    int in_opcode = (opcode & 7) | (rex & 1) << 3;

    switch (opcode) {
        /* clang-format off */
    case 0x0f: return two_byte(code, rex);
    case 0x01: case 0x09: case 0x21: case 0x29: case 0x31: case 0x88: case 0x89: case 0xd1:
        return to_memory_or_register(path, code, rex, 0);
    case 0xc1: case 0xc6: return to_memory_or_register(path, code, rex, 1);
    case 0xc7: return to_memory_or_register(path, code, rex, word);
    case 0x03: case 0x0b: case 0x23: case 0x2b: case 0x33: case 0x63: case 0x8b: case 0x8d:
        return write_register(path, (int)read_operands(code, rex).reg);
    case 0x39: case 0x3b: case 0x84: read_operands(code, rex); return GOES_ON;
    case 0x85: path->has_tested_ax = read_operands(code, rex).rm == 0; return GOES_ON;
    case 0x3d: return skip(code, word);
    case 0x50 ... 0x57: return push(path, in_opcode);
    case 0x58 ... 0x5f: return pop(path, in_opcode);
    case 0x68: skip(code, word); return push(path, -1);
    case 0x70 ... 0x7f: return skip(code, 1); /* either way leads to a return */
    case 0x80: case 0x83: return with_constant(path, code, rex, 1);
    case 0x81: return with_constant(path, code, rex, word);
    case 0xb8 ... 0xbf: skip(code, rex & 8 ? 8 : word); return write_register(path, in_opcode);
    case 0xc3: return RETURNS;
    case 0xc9: return leave(path);
    case 0xe8: skip(code, 4); return call(path);
    case 0xe9: case 0xeb:
        path->offset += (uint64_t)cursor_signed(code, opcode == 0xeb ? 1 : 4);
        return GOES_ON;
    case 0xff: return indirect(path, code, rex);
    default: return UNKNOWN;
        /* clang-format on */
    }
}

/* glibc gives the end of clone no rule, since parent and child both run it. */
static bool is_new_thread(const struct elf_file *file, uint64_t offset, const uint64_t *registers)
{
    static const uint8_t syscall_then_test[] = {0x0f, 0x05, 0x48, 0x85, 0xc0};
    uint8_t code[sizeof syscall_then_test];
    return registers && !registers[ARCH_AX] && elf_file_read(file, offset - 2, code, sizeof code) &&
           !memcmp(code, syscall_then_test, sizeof code);
}

static bool rule_at_return(const struct path *path, struct unwind_rule *rule)
{
    int64_t cfa_offset = path->sp + 8;
    *rule = rule_by_sp(cfa_offset);
    rule->cfa_register = path->sp_from_fp ? ARCH_FP : ARCH_SP;
    rule->fp_place = path->fp == FP_ORIGINAL ? FP_UNCHANGED : FP_ELSEWHERE;
    if (path->fp == FP_FROM_STACK && path->fp_slot_from_fp == path->sp_from_fp) {
        rule->fp_place = FP_AT_CFA;
        rule->fp_offset = (int16_t)(path->fp_slot - cfa_offset);
    }
    return is_aligned(path, cfa_offset) && path->sp >= 0 && cfa_offset <= INT16_MAX;
}

bool machine_code_derive_rule(const struct elf_file *file, uint64_t offset,
                              const uint64_t *registers, struct unwind_rule *rule)
{
    struct elf_extent trampoline = machine_code_find_sigreturn(file, offset, offset + 1);
    if (offset > trampoline.offset && offset - trampoline.offset < trampoline.size) {
        *rule = (struct unwind_rule){.kind = RULE_SIGNAL};
        return true;
    }
    if (is_new_thread(file, offset, registers)) {
        *rule = (struct unwind_rule){.kind = RULE_ROOT};
        return true;
    }

    struct elf_window window = {0};
    struct path path = {.offset = offset, .has_called = !registers};
    enum effect effect = GOES_ON;
    for (unsigned i = 0; i < MAX_INSTRUCTIONS && effect == GOES_ON; i++) {
        const uint8_t *bytes = elf_window_read(&window, file, path.offset, MAX_INSTRUCTION_BYTES);
        struct cursor code = cursor_over(bytes, bytes ? MAX_INSTRUCTION_BYTES : 0);
        effect = execute(&path, &code);
        effect = code.failed ? UNKNOWN : effect;
        path.offset += MAX_INSTRUCTION_BYTES - cursor_left(&code);
    }
    elf_window_clear(&window);
    return effect == RETURNS && rule_at_return(&path, rule);
}
