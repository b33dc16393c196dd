#include "aggregate/binary/code_path.h"
#include "aggregate/binary/machine_code.h"

#define PLT_HEADER_BYTES 32
#define NOP 0xd503201fU
#define BTI_C 0xd503245fU

/* mov x8, #SYS_rt_sigreturn; svc #0 */
const struct code_pattern machine_sigreturn = CODE_PATTERN("\x68\x11\x80\xd2\x01\0\0\xd4");

/* BPF tells the child by its saved registers. */
const struct code_pattern machine_clone_calls[] = {{0}};

const struct code_pattern machine_thread_starts[] = {
    CODE_PATTERN("\xe1\x03\xc1\xa8\x20\0\x3f\xd6"), /* musl: ldp x1, x0, [sp], #16; blr x1 */
    {0},
};

static uint32_t field(uint32_t word, unsigned lowest, unsigned bits)
{
    return word >> lowest & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
    return sign_extend(field(word, lowest, bits), bits);
}

static bool is(uint32_t word, uint32_t mask, uint32_t value)
{
    return (word & mask) == value;
}

static uint32_t word_in(const struct elf_file *file, const struct elf_section *section,
                        uint64_t address)
{
    uint32_t word = 0;
    uint64_t into = address - section->header.sh_addr;
    return into < section->header.sh_size &&
                   elf_file_read(file, section->header.sh_offset + into, &word, sizeof word)
               ? word
               : 0;
}

/* Only the header of .plt, which calls the resolver, uses the stack: it starts by pushing a pair.
 */
struct unwind_rule machine_code_plt_rule(const struct elf_file *file,
                                         const struct elf_section *section, uint64_t address,
                                         uint64_t *until)
{
    static const uint32_t push_pair = 0xa9bf7bf0;
    uint64_t start = section->header.sh_addr;
    uint64_t push = start + (word_in(file, section, start) == BTI_C ? 4 : 0);
    *until = start + section->header.sh_size;
    if (address - start >= PLT_HEADER_BYTES || word_in(file, section, push) != push_pair)
        return rule_of_bare_frame(0);
    *until = address < push + 4 ? push + 4 : start + PLT_HEADER_BYTES;
    return rule_of_bare_frame(address < push + 4 ? 0 : 16);
}

/* A stub is `adrp x16; ldr x17, [x16, #N]; add; br`, perhaps among instructions that protect it. */
uint64_t machine_code_plt_slot(const struct elf_file *file, const struct elf_section *section,
                               uint64_t address, uint64_t *start)
{
    enum { LONGEST_STUB = 24 };
    address &= ~UINT64_C(3);
    uint64_t last = address + (word_in(file, section, address) == BTI_C ? 4 : 0);
    for (uint64_t at = last; last - at < LONGEST_STUB; at -= 4) {
        uint32_t page = word_in(file, section, at);
        uint32_t load = word_in(file, section, at + 4);
        if (!is(page, 0x9f00001f, 0x90000010) || !is(load, 0xffc003ff, 0xf9400211))
            continue;
        *start = at - (word_in(file, section, at - 4) == BTI_C ? 4 : 0);
        int64_t pages = signed_field(page, 5, 19) * 4 + field(page, 29, 2);
        return ((at >> 12) + (uint64_t)pages) * 4096 + field(load, 10, 12) * UINT64_C(8);
    }
    return 0;
}

/* As the source or target of most instructions, register 31 is zero and not the stack pointer. */
static void set_data(struct code_path *path, uint32_t number, struct path_value value)
{
    if (number != ARCH_SP)
        path_set(path, number, value);
}

static struct path_value data(const struct code_path *path, uint32_t number)
{
    return number == ARCH_SP ? PATH_UNKNOWN : path->registers[number];
}

struct transfer {
    unsigned count; /* of registers */
    bool is_load, is_vector, is_wide;
    bool moves_base, moves_base_afterwards;
    int64_t displacement;
};

static void transfer(struct code_path *path, uint32_t word, struct transfer how)
{
    uint32_t base = field(word, 5, 5);
    struct path_value moved = path_add(path->registers[base], how.displacement);
    struct path_value address = how.moves_base_afterwards ? path->registers[base] : moved;
    for (unsigned i = 0; i < how.count && !how.is_vector; i++, address = path_add(address, 8)) {
        uint32_t number = field(word, 10 * i, 5);
        if (how.is_load)
            set_data(path, number, how.is_wide ? path_load(path, address) : PATH_UNKNOWN);
        else if (how.is_wide)
            path_store(path, address, data(path, number));
    }
    if (how.moves_base)
        path_set(path, base, moved);
}

static void transfer_pair(struct code_path *path, uint32_t word)
{
    bool is_vector = field(word, 26, 1);
    uint32_t size = field(word, 30, 2);
    int64_t scale = 4 << (is_vector ? size : size / 2);
    transfer(path, word,
             (struct transfer){.count = 2,
                               .is_load = field(word, 22, 1),
                               .is_vector = is_vector,
                               .is_wide = size == 2,
                               .moves_base = field(word, 23, 1),
                               .moves_base_afterwards = field(word, 23, 2) == 1,
                               .displacement = signed_field(word, 15, 7) * scale});
}

static void transfer_one(struct code_path *path, uint32_t word)
{
    bool is_scaled = field(word, 24, 1);
    bool is_indexed = !is_scaled && field(word, 21, 1); /* or atomic */
    if (is(word, 0xfec00000, 0xf8800000))               /* a prefetch */
        return;
    transfer(path, word,
             (struct transfer){.count = 1,
                               .is_load = field(word, 22, 2),
                               .is_vector = field(word, 26, 1),
                               .is_wide = field(word, 30, 2) == 3 && !is_indexed,
                               .moves_base = !is_scaled && !is_indexed && field(word, 10, 1),
                               .moves_base_afterwards = !is_scaled && field(word, 10, 2) == 1,
                               .displacement = is_scaled ? field(word, 10, 12) * INT64_C(8)
                                                         : signed_field(word, 12, 9)});
}

static void compute(struct code_path *path, uint32_t word)
{
    uint32_t target = field(word, 0, 5);
    if (is(word, 0xbf800000, 0x91000000)) { /* add or sub, with a constant */
        int64_t constant = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
        path_set(path, target,
                 path_add(path->registers[field(word, 5, 5)],
                          field(word, 30, 1) ? -constant : constant));
    } else if (is(word, 0xffe0ffe0, 0xaa0003e0)) { /* mov */
        set_data(path, target, data(path, field(word, 16, 5)));
    } else if (is(word, 0xbfe00000, 0x8b200000) || is(word, 0xff800000, 0x92000000) ||
               is(word, 0xffa0f800, 0x04205000)) { /* the others that can set the stack pointer */
        path_set(path, target, PATH_UNKNOWN);
    } else if (is(word, 0x1c000000, 0x10000000) ||
               (is(word, 0x0e000000, 0x0a000000) && !is(word, 0x1fe00000, 0x1a400000))) {
        set_data(path, target, PATH_UNKNOWN);
    }
}

static enum path_effect go(struct code_path *path, int64_t instructions, enum path_effect effect)
{
    path->target = path->offset + (uint64_t)(instructions - 1) * 4;
    if (effect == PATH_GOES_ON)
        path->offset = path->target;
    return effect;
}

/* Tail calls go through x16 or x17, and switches through the others. */
static enum path_effect go_by_register(uint32_t word)
{
    enum { JUMP, CALL, RETURN };
    uint32_t kind = field(word, 21, 3);
    uint32_t number = field(word, 5, 5);
    if (kind == CALL)
        return PATH_CALLS;
    if (kind == RETURN && number >= ARCH_RETURN)
        return PATH_RETURNS;
    return kind == JUMP && (number | 1) == 17 ? PATH_LEAVES : PATH_ENDS;
}

enum path_effect machine_execute(struct code_path *path, struct cursor code)
{
    uint32_t word = (uint32_t)cursor_unsigned(&code, 4);
    path->offset += 4;
    if (is(word, 0x7c000000, 0x14000000)) /* b, bl */
        return go(path, signed_field(word, 0, 26), word >> 31 ? PATH_CALLS : PATH_GOES_ON);
    if (is(word, 0xff000000, 0x54000000) || is(word, 0x7e000000, 0x34000000)) /* b.cond, cbz */
        return go(path, signed_field(word, 5, 19), PATH_BRANCHES);
    if (is(word, 0x7e000000, 0x36000000)) /* tbz */
        return go(path, signed_field(word, 5, 14), PATH_BRANCHES);
    if (is(word, 0xfe000000, 0xd6000000))
        return go_by_register(word);
    if (is(word, 0xffff0000, 0) || is(word, 0xffe0001f, 0xd4200000)) /* udf, brk */
        return PATH_ENDS;
    if (is(word, 0x3a000000, 0x28000000))
        transfer_pair(path, word);
    else if (is(word, 0x3a000000, 0x38000000))
        transfer_one(path, word);
    else
        compute(path, word);
    return PATH_GOES_ON;
}

bool machine_may_start_function(const uint8_t *at)
{
    struct cursor code = cursor_over(at - 4, 4);
    uint32_t word = (uint32_t)cursor_unsigned(&code, 4);
    return !word || word == NOP || is(word, 0x7c000000, 0x14000000) ||
           is(word, 0xfe000000, 0xd6000000) || is(word, 0xffe0001f, 0xd4200000);
}
