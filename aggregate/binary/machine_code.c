#include "aggregate/binary/machine_code.h"

#include "aggregate/binary/code_path.h"

/* For one rule. Codecs unroll their loops into thousands. */
#define MAX_INSTRUCTIONS 8192
#define MAX_OPEN_BRANCHES 64
#define MAX_BYTES_FROM_START 1024
#define MAX_CALL_DEPTH 2

struct reader {
    const struct elf_file *file;
    struct elf_window window;
    unsigned instructions_left;
};

struct search {
    struct reader *reader;
    bool is_in_call;
    bool needs_return;   /* a tail call proves nothing */
    unsigned call_depth; /* how deep to look into callees, to see whether they return */
    uint64_t goal;       /* the offset to reach; 0: a return */
    struct unwind_rule rule;
};

/* The bytes at `offset`, with PATH_INSTRUCTION_BYTES readable on both sides, or NULL. */
static const uint8_t *code_at(struct reader *reader, uint64_t offset)
{
    const uint8_t *bytes =
        elf_window_read(&reader->window, reader->file, offset - PATH_INSTRUCTION_BYTES,
                        (size_t)2 * PATH_INSTRUCTION_BYTES);
    return bytes ? bytes + PATH_INSTRUCTION_BYTES : NULL;
}

static bool follows_one_of(struct reader *reader, uint64_t offset,
                           const struct code_pattern *pattern)
{
    for (const uint8_t *at = code_at(reader, offset); at && pattern->size; pattern++)
        if (!memcmp(at - pattern->size, pattern->bytes, pattern->size))
            return true;
    return false;
}

/* A thread may also be at the system call, or after it while the kernel works. */
static bool is_in_sigreturn(struct reader *reader, uint64_t offset)
{
    const uint8_t *at = code_at(reader, offset);
    for (size_t into = 0; at && into <= machine_sigreturn.size; into++)
        if (!memcmp(at - into, machine_sigreturn.bytes, machine_sigreturn.size))
            return true;
    return false;
}

static struct code_path path_from(uint64_t offset)
{
    struct code_path path = {.offset = offset};
    for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++)
        path.registers[number].base = (uint8_t)number;
    return path;
}

/* Whether a call may end at `offset`. It gives the target of a direct one, or 0. */
static bool follows_call(struct reader *reader, uint64_t offset, uint64_t *target)
{
    enum { LONGEST_CALL = 7 };
    const uint8_t *at = code_at(reader, offset);
    for (size_t size = ARCH_INSTRUCTION_ALIGNMENT; at && size <= LONGEST_CALL;
         size += ARCH_INSTRUCTION_ALIGNMENT) {
        struct code_path path = path_from(offset - size);
        if (machine_execute(&path, cursor_over(at - size, PATH_INSTRUCTION_BYTES)) == PATH_CALLS &&
            path.offset == offset) {
            *target = path.target;
            return true;
        }
    }
    return false;
}

static bool is_original(struct path_value value, unsigned number)
{
    return value.base == number && !value.loads && !value.offsets[0];
}

/* A call that never returns lets a path run on into the next function, and to that one's return.
 * A link register is lost by then. Without one, it shows in that calls are made on a 16-byte
 * boundary, which the frame address then misses. */
static unsigned alignment_bit(struct path_value sp)
{
    return sp.base == ARCH_SP && !sp.loads ? 1U << ((uint32_t)sp.offsets[0] / 8 % 2) : 0;
}

static bool calls_agree(const struct code_path *path, struct path_value cfa)
{
    return !alignment_bit(cfa) || !(path->call_alignments & ~alignment_bit(cfa));
}

static bool find_offset(struct path_value address, struct path_value cfa, arch_slot_offset *offset)
{
    int64_t distance = (int64_t)address.offsets[cfa.loads] - cfa.offsets[cfa.loads];
    *offset = (arch_slot_offset)distance;
    return address.base == cfa.base && address.loads == cfa.loads && *offset == distance &&
           (!cfa.loads || address.offsets[0] == cfa.offsets[0]) && distance < 0;
}

/* Whether `value` is a word of the frame, and where. */
static bool find_slot(struct path_value value, struct path_value cfa, arch_slot_offset *offset)
{
    if (!value.loads || value.offsets[value.loads])
        return false;
    value.loads--;
    return find_offset(value, cfa, offset);
}

static bool rule_at_return(const struct code_path *path, bool is_in_call, struct unwind_rule *rule)
{
    struct path_value cfa = path->registers[ARCH_SP];
    struct path_value fp = path->registers[ARCH_FP];
    *rule = (struct unwind_rule){.kind = RULE_TABLE,
                                 .cfa_register = cfa.base,
                                 .cfa_offset = cfa.offsets[0],
                                 .cfa_indirect = cfa.loads,
                                 .cfa_addend = (int16_t)cfa.offsets[1],
                                 .ra_register = RULE_RA_IN_MEMORY};
    if (cfa.base >= ARCH_PC || cfa.loads > 1 || rule->cfa_addend != cfa.offsets[1] ||
        (cfa.base == ARCH_SP && cfa.offsets[0] < 0) || !calls_agree(path, cfa))
        return false;
    arch_slot_offset fp_offset = 0;
    if (!is_original(fp, ARCH_FP))
        rule->fp_place = find_slot(fp, cfa, &fp_offset) ? FP_AT_CFA : FP_ELSEWHERE;
    if (rule->fp_place == FP_AT_CFA)
        rule->fp_offset = fp_offset;
    struct path_value address = path->registers[ARCH_RETURN];
    if (is_in_call || address.base >= ARCH_PC || !is_original(address, address.base))
        return find_slot(address, cfa, &rule->ra_offset);
    rule->ra_register = address.base;
    return true;
}

static bool find_saved(const struct code_path *path, unsigned number, struct path_value cfa,
                       arch_slot_offset *offset)
{
    for (unsigned i = 0; i < path->store_count; i++)
        if (is_original(path->stores[i].value, number))
            return find_offset(path->stores[i].address, cfa, offset);
    return false;
}

/* For a path from what may be a function's start to a place where its frame is ready for a call. If
 * it began in the function's middle instead, the calls disagree with it, or it has not saved the
 * link register. */
static bool rule_at_goal(const struct code_path *path, struct unwind_rule *rule)
{
    struct path_value cfa = {.base = ARCH_SP, .offsets = {ARCH_CALL_BYTES}};
    struct path_value sp = path->registers[ARCH_SP];
    if (!alignment_bit(sp) || sp.offsets[0] >= 0 || sp.offsets[0] < INT16_MIN ||
        alignment_bit(sp) != alignment_bit(cfa) || !calls_agree(path, cfa))
        return false;
    *rule = rule_of_bare_frame(-sp.offsets[0]);
    rule->ra_register = RULE_RA_IN_MEMORY;
    if (find_saved(path, ARCH_FP, cfa, &rule->fp_offset))
        rule->fp_place = FP_AT_CFA;
    else if (!is_original(path->registers[ARCH_FP], ARCH_FP))
        rule->fp_place = FP_ELSEWHERE;
    return !ARCH_HAS_LINK_REGISTER || find_saved(path, ARCH_RETURN, cfa, &rule->ra_offset);
}

static bool explore(struct search *search, struct code_path path);

/* Assembly calls its own subroutines at any alignment, but those can be seen to return. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_CALL_DEPTH bounds it */
static void pass_call(const struct search *search, struct code_path *path)
{
    struct search callee = {
        .reader = search->reader, .needs_return = true, .call_depth = search->call_depth - 1};
    if (!search->call_depth || !path->target || !explore(&callee, path_from(path->target)))
        path->call_alignments |= (uint8_t)alignment_bit(path->registers[ARCH_SP]);
    if (ARCH_HAS_LINK_REGISTER)
        path->registers[ARCH_RETURN] = PATH_UNKNOWN;
}

/* Follows one path to its end, and notes the branches that it does not take. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool follow(struct search *search, struct code_path *path, GArray *open, GHashTable *seen)
{
    struct reader *reader = search->reader;
    while (reader->instructions_left && g_hash_table_add(seen, GSIZE_TO_POINTER(path->offset))) {
        reader->instructions_left--;
        const uint8_t *at = elf_file_code_segment(reader->file, path->offset)
                                ? code_at(reader, path->offset)
                                : NULL;
        path->target = 0;
        if (!at)
            return false;
        switch (machine_execute(path, cursor_over(at, PATH_INSTRUCTION_BYTES))) {
        case PATH_GOES_ON:
            break;
        case PATH_BRANCHES:
            if (open->len < MAX_OPEN_BRANCHES)
                g_array_append_vals(open, path, 1);
            break;
        case PATH_CALLS:
            pass_call(search, path);
            break;
        case PATH_LEAVES:
            if (search->needs_return)
                return false;
            __attribute__((fallthrough));
        case PATH_RETURNS:
            return !search->goal && rule_at_return(path, search->is_in_call, &search->rule);
        case PATH_ENDS:
            return false;
        }
        if (search->goal && path->offset == search->goal)
            return rule_at_goal(path, &search->rule);
        if (search->goal && search->goal - path->offset > MAX_BYTES_FROM_START)
            return false;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool explore(struct search *search, struct code_path path)
{
    g_autoptr(GArray) open = g_array_new(false, false, sizeof path);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    while (!follow(search, &path, open, seen)) {
        if (!open->len)
            return false;
        path = g_array_index(open, struct code_path, open->len - 1);
        path.offset = path.target;
        g_array_set_size(open, open->len - 1);
    }
    return true;
}

static bool read_to_return(struct search *search, uint64_t offset)
{
    struct code_path path = path_from(offset);
    if (search->is_in_call) {
        follows_call(search->reader, offset, &path.target);
        pass_call(search, &path);
    }
    return explore(search, path);
}

static bool read_from_start(struct search *search, uint64_t offset)
{
    search->goal = offset;
    for (uint64_t back = ARCH_INSTRUCTION_ALIGNMENT; back <= MIN(offset, MAX_BYTES_FROM_START);
         back += ARCH_INSTRUCTION_ALIGNMENT) {
        const uint8_t *at = code_at(search->reader, offset - back);
        if (at && machine_may_start_function(at) && explore(search, path_from(offset - back)))
            return true;
    }
    return false;
}

static bool derive(struct search *search, uint64_t offset)
{
    struct reader *reader = search->reader;
    bool is_signal = is_in_sigreturn(reader, offset);
    if (is_signal ||
        (search->is_in_call && follows_one_of(reader, offset, machine_thread_starts))) {
        search->rule = (struct unwind_rule){.kind = is_signal ? RULE_SIGNAL : RULE_ROOT};
        return true;
    }
    reader->instructions_left = MAX_INSTRUCTIONS;
    if (read_to_return(search, offset))
        return true;
    search->call_depth = MAX_CALL_DEPTH;
    if (!ARCH_HAS_LINK_REGISTER && read_to_return(search, offset))
        return true;
    search->call_depth = 0;
    reader->instructions_left = MAX_INSTRUCTIONS;
    return read_from_start(search, offset);
}

bool machine_code_derive_rule(const struct elf_file *file, uint64_t offset, bool is_in_call,
                              struct unwind_rule *rule)
{
    struct reader reader = {.file = file};
    struct search search = {.reader = &reader, .is_in_call = is_in_call};
    bool is_found = derive(&search, offset);
    elf_window_clear(&reader.window);
    if (is_found)
        *rule = search.rule;
    return is_found;
}

bool machine_code_runs_into_jump(const struct elf_file *file, uint64_t offset)
{
    enum { MAX_BLOCK_INSTRUCTIONS = 32 };
    struct reader reader = {.file = file};
    struct code_path path = path_from(offset);
    enum path_effect effect = PATH_GOES_ON;
    for (unsigned i = 0; effect == PATH_GOES_ON && i < MAX_BLOCK_INSTRUCTIONS; i++) {
        const uint8_t *at = code_at(&reader, path.offset);
        if (at)
            effect = machine_execute(&path, cursor_over(at, PATH_INSTRUCTION_BYTES));
    }
    elf_window_clear(&reader.window);
    return effect == PATH_ENDS && is_original(path.registers[ARCH_SP], ARCH_SP);
}

bool machine_code_is_return_site(const struct elf_file *file, uint64_t offset)
{
    struct reader reader = {.file = file};
    uint64_t target = 0;
    bool is_site = follows_call(&reader, offset, &target) || is_in_sigreturn(&reader, offset);
    elf_window_clear(&reader.window);
    return is_site;
}

bool machine_code_starts_sigreturn(const struct elf_file *file, uint64_t offset)
{
    uint8_t code[PATH_INSTRUCTION_BYTES];
    return elf_file_read(file, offset, code, machine_sigreturn.size) &&
           !memcmp(code, machine_sigreturn.bytes, machine_sigreturn.size);
}

bool machine_code_follows_clone(const struct elf_file *file, uint64_t offset)
{
    struct reader reader = {.file = file};
    bool follows = follows_one_of(&reader, offset, machine_clone_calls);
    elf_window_clear(&reader.window);
    return follows;
}
