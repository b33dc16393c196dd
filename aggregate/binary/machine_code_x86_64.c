#include "aggregate/binary/code_path.h"
#include "aggregate/binary/machine_code.h"
#include "aggregate/binary/x86_decode.h"

#define STUB_BYTES 16

/* mov $SYS_rt_sigreturn, %rax; syscall */
const struct code_pattern machine_sigreturn = CODE_PATTERN("\x48\xc7\xc0\x0f\0\0\0\x0f\x05");

const struct code_pattern machine_clone_calls[] = {
    CODE_PATTERN("\xb8\x38\0\0\0\x0f\x05"),           /* glibc: mov $SYS_clone, %eax; syscall */
    CODE_PATTERN("\xb8\xb3\x01\0\0\x0f\x05"),         /* the same for clone3 */
    CODE_PATTERN("\x83\xee\x08\x48\x89\x0e\x0f\x05"), /* musl: stores the argument; syscall */
    {0},
};

const struct code_pattern machine_thread_starts[] = {
    CODE_PATTERN("\x31\xed\x5f\x41\xff\xd1"), /* musl: xor %ebp, %ebp; pop %rdi; call *%r9 */
    {0},
};

/* In .plt, each stub pushes its number and jumps to the first, which pushes one more word. With
 * indirect branch tracking, the jump through the GOT that comes before that is in .plt.sec. */
struct unwind_rule machine_code_plt_rule(const struct elf_file *file,
                                         const struct elf_section *section, uint64_t address,
                                         uint64_t *until)
{
    enum { FIRST_PUSH_END = 6, PUSH_END = 11, TRACKED_PUSH_END = 9 };
    uint64_t start = section->header.sh_addr;
    *until = start + section->header.sh_size;
    struct unwind_rule rule = rule_of_bare_frame(0);
    if (!g_str_equal(section->name, ".plt"))
        return rule;
    if (address - start < STUB_BYTES) {
        bool has_pushed = address - start >= FIRST_PUSH_END;
        *until = start + (has_pushed ? STUB_BYTES : FIRST_PUSH_END);
        return rule_of_bare_frame(has_pushed ? 16 : 8);
    }
    rule.kind = RULE_PLT;
    rule.cfa_addend = elf_file_section(file, ".plt.sec") ? TRACKED_PUSH_END : PUSH_END;
    return rule;
}

enum { INDIRECT = 0xff, INDIRECT_CALL = 2, INDIRECT_JUMP = 4, INDIRECT_PUSH = 6 };

uint64_t machine_code_plt_slot(const struct elf_file *file, const struct elf_section *section,
                               uint64_t address, uint64_t *start)
{
    uint8_t bytes[STUB_BYTES];
    size_t size = section->header.sh_entsize == 8 ? 8 : STUB_BYTES;
    uint64_t into = (address - section->header.sh_addr) / size * size;
    *start = section->header.sh_addr + into;
    if (!elf_file_read(file, section->header.sh_offset + into, bytes, size))
        return 0;
    struct cursor code = cursor_over(bytes, size);
    for (struct x86_instruction one; x86_decode(&code, &one);)
        if (!one.map && one.opcode == INDIRECT && one.reg == INDIRECT_JUMP && one.base == X86_RIP)
            return *start + size - cursor_left(&code) + (uint64_t)one.displacement;
    return 0;
}

static unsigned dwarf_number(int number)
{
    static const uint8_t first_eight[] = {0, 2, 1, 3, ARCH_SP, ARCH_FP, 4, 5};
    return number < 8 ? first_eight[number] : (unsigned)number;
}

static struct path_value value_of(const struct code_path *path, int number)
{
    return number < 0 ? PATH_UNKNOWN : path->registers[dwarf_number(number)];
}

static struct path_value address_of(const struct code_path *path, const struct x86_instruction *one)
{
    return path_add(value_of(path, one->base), one->displacement);
}

static enum path_effect set(struct code_path *path, int number, struct path_value value)
{
    if (number >= 0)
        path_set(path, dwarf_number(number), value);
    return PATH_GOES_ON;
}

static enum path_effect push(struct code_path *path, struct path_value value)
{
    path_set(path, ARCH_SP, path_add(path->registers[ARCH_SP], -8));
    path_store(path, path->registers[ARCH_SP], value);
    return PATH_GOES_ON;
}

static struct path_value pop(struct code_path *path)
{
    struct path_value value = path_load(path, path->registers[ARCH_SP]);
    path_set(path, ARCH_SP, path_add(path->registers[ARCH_SP], 8));
    return value;
}

static enum path_effect leave_function(struct code_path *path, enum path_effect effect)
{
    path->registers[ARCH_RETURN] = pop(path);
    return effect;
}

static enum path_effect move_out(struct code_path *path, const struct x86_instruction *one)
{
    struct path_value value = one->is_wide ? value_of(path, one->reg) : PATH_UNKNOWN;
    if (one->rm < 0)
        path_store(path, address_of(path, one), value);
    return set(path, one->rm, value);
}

static enum path_effect move_in(struct code_path *path, const struct x86_instruction *one)
{
    struct path_value value =
        one->rm < 0 ? path_load(path, address_of(path, one)) : value_of(path, one->rm);
    return set(path, one->reg, one->is_wide ? value : PATH_UNKNOWN);
}

static enum path_effect with_constant(struct code_path *path, const struct x86_instruction *one)
{
    enum { ADD = 0, SUB = 5, CMP = 7 };
    if (one->reg == CMP)
        return PATH_GOES_ON;
    if (!one->is_wide || (one->reg != ADD && one->reg != SUB))
        return set(path, one->rm, PATH_UNKNOWN);
    int64_t addend = one->reg == ADD ? one->immediate : -one->immediate;
    return set(path, one->rm, path_add(value_of(path, one->rm), addend));
}

/* A jump through the GOT is a tail call. One through a register may be a switch, unless the
 * register was just tested for a missing weak function, as in crtstuff. */
static enum path_effect indirect(struct code_path *path, const struct x86_instruction *one)
{
    if (one->reg == INDIRECT_CALL)
        return PATH_CALLS;
    if (one->reg == INDIRECT_PUSH)
        return push(path, value_of(path, one->rm));
    if (one->reg != INDIRECT_JUMP)
        return one->reg < INDIRECT_CALL ? set(path, one->rm, PATH_UNKNOWN) : PATH_ENDS;
    bool is_tail_call = one->base == X86_RIP || (one->rm == 0 && path->has_tested_result);
    return is_tail_call ? leave_function(path, PATH_LEAVES) : PATH_ENDS;
}

static enum path_effect go(struct code_path *path, const struct x86_instruction *one,
                           enum path_effect effect)
{
    path->target = path->offset + (uint64_t)one->immediate;
    if (effect == PATH_GOES_ON)
        path->offset = path->target;
    return effect;
}

/* Writes by rarer instructions are overlooked: no code finds its stack through their results, and
 * one that changes the frame pointer restores it by one of these. */
static enum path_effect execute_one_byte(struct code_path *path, const struct x86_instruction *one)
{
    switch (one->opcode) {
        /* clang-format off */
    case 0x01: case 0x09: case 0x21: case 0x29: case 0x31: case 0xc1: case 0xc7: case 0xd1:
        return set(path, one->rm, PATH_UNKNOWN);
    case 0x03: case 0x0b: case 0x23: case 0x2b: case 0x33: case 0x63:
        return set(path, one->reg, PATH_UNKNOWN);
    case 0x50 ... 0x57: return push(path, value_of(path, one->in_opcode));
    case 0x58 ... 0x5f: return set(path, one->in_opcode, pop(path));
    case 0x68: case 0x6a: case 0x9c: return push(path, PATH_UNKNOWN);
    case 0x8f: case 0x9d: return set(path, one->rm, pop(path));
    case 0x70 ... 0x7f: case 0xe0 ... 0xe3: return go(path, one, PATH_BRANCHES);
    case 0x81: case 0x83: return with_constant(path, one);
    case 0x85: path->has_tested_result = one->rm == 0; return PATH_GOES_ON;
    case 0x87: set(path, one->rm, PATH_UNKNOWN); return set(path, one->reg, PATH_UNKNOWN);
    case 0x89: return move_out(path, one);
    case 0x8b: return move_in(path, one);
    case 0x8d: return set(path, one->reg, one->is_wide ? address_of(path, one) : PATH_UNKNOWN);
    case 0xb8 ... 0xbf: return set(path, one->in_opcode, PATH_UNKNOWN);
    case 0xc3: return leave_function(path, PATH_RETURNS);
    case 0xc9:
        path_set(path, ARCH_SP, path->registers[ARCH_FP]);
        path_set(path, ARCH_FP, pop(path));
        return PATH_GOES_ON;
    case 0xe8: return go(path, one, PATH_CALLS);
    case 0xe9: case 0xeb: return go(path, one, PATH_GOES_ON);
    case INDIRECT: return indirect(path, one);
    default: return PATH_GOES_ON;
        /* clang-format on */
    }
}

enum path_effect machine_execute(struct code_path *path, struct cursor code)
{
    struct x86_instruction one;
    if (!x86_decode(&code, &one))
        return PATH_ENDS;
    path->offset += PATH_INSTRUCTION_BYTES - cursor_left(&code);
    if (one.is_vector)
        return PATH_GOES_ON;
    if (!one.map)
        return execute_one_byte(path, &one);
    return one.map == 1 && one.opcode >> 4 == 8 ? go(path, &one, PATH_BRANCHES) : PATH_GOES_ON;
}

static bool ends_flow_or_pads(const struct x86_instruction *one)
{
    if (one->map)
        return one->map == 1 && one->opcode == 0x1f;
    if (one->opcode == INDIRECT)
        return one->reg == INDIRECT_JUMP;
    return one->opcode == 0x90 || one->opcode == 0xc3 || one->opcode == 0xe8 ||
           one->opcode == 0xe9 || one->opcode == 0xeb;
}

/* Instructions cannot be read backwards, so this tries each length. A prologue is not cut short by
 * it: pushes do not end like these. */
bool machine_may_start_function(const uint8_t *at)
{
    enum { LONGEST_PADDING = 8, BREAKPOINT = 0xcc, MOVE = 0x89 };
    if (at[-2] == MOVE) /* to %rbx, it ends like a return */
        return false;
    for (size_t size = 1; size <= LONGEST_PADDING; size++) {
        struct cursor code = cursor_over(at - size, size);
        struct x86_instruction one;
        if (x86_decode(&code, &one) && !cursor_left(&code) && ends_flow_or_pads(&one))
            return true;
    }
    return at[-1] == BREAKPOINT;
}
