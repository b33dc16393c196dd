#include "aggregate/binary/rule_compile.h"

#include <dwarf.h>

#include "aggregate/binary/machine_code.h"

/* In a file that has rules, a stretch without any that is no longer than this holds stubs: _init,
 * crtstuff's functions, the tail of clone, or padding. It does not count as missing. */
#define MAX_STUB_BYTES 512

/* The entry stub never returns, and is known by where its frame is. */
#define ENTRY_STUB_BYTES 48

static const struct unwind_rule host_rule = {.kind = RULE_HOST};

static bool fits(int64_t value, unsigned bits)
{
    return sign_extend((uint64_t)value, bits) == value;
}

static bool fits_slot(int64_t offset)
{
    return fits(offset, 8 * sizeof(arch_slot_offset));
}

static bool take_register_offset(struct cursor *code, uint8_t *number, int64_t *offset)
{
    *number = (uint8_t)(cursor_byte(code) - DW_OP_breg0);
    *offset = cursor_sleb128(code);
    return !code->failed && *number < ARCH_PC;
}

/* What follows the stack pointer in a linker's PLT expression: + ((pc & 15) >= N) << 3. */
static bool take_plt_term(struct cursor code, struct unwind_rule *rule)
{
    enum { THRESHOLD = 4 };
    uint8_t term[] = {DW_OP_breg16, 0,          DW_OP_lit15, DW_OP_and, [THRESHOLD] = 0,
                      DW_OP_ge,     DW_OP_lit3, DW_OP_shl,   DW_OP_plus};
    if (cursor_left(&code) != sizeof term)
        return false;
    term[THRESHOLD] = code.at[THRESHOLD];
    if (term[THRESHOLD] < DW_OP_lit0 || term[THRESHOLD] > DW_OP_lit31 ||
        memcmp(code.at, term, sizeof term) != 0)
        return false;
    rule->kind = RULE_PLT;
    rule->cfa_addend = (int16_t)(term[THRESHOLD] - DW_OP_lit0);
    return true;
}

static bool take_indirection(struct cursor code, struct unwind_rule *rule)
{
    if (cursor_byte(&code) != DW_OP_deref)
        return false;
    uint64_t addend = 0;
    if (cursor_left(&code))
        addend = cursor_byte(&code) == DW_OP_plus_uconst ? cursor_uleb128(&code) : UINT64_MAX;
    rule->cfa_indirect = true;
    rule->cfa_addend = (int16_t)addend;
    return !code.failed && !cursor_left(&code) && addend <= INT16_MAX;
}

static bool compile_cfa(const struct cfi_value *cfa, struct unwind_rule *rule)
{
    int64_t offset = 0;
    if (cfa->place == CFI_IS_REGISTER && cfa->source_register < ARCH_PC) {
        rule->cfa_register = cfa->source_register;
        offset = cfa->offset;
    } else if (cfa->place == CFI_IS_EXPRESSION) {
        struct cursor code = cfi_expression(cfa);
        if (!take_register_offset(&code, &rule->cfa_register, &offset) ||
            (cursor_left(&code) && !take_plt_term(code, rule) && !take_indirection(code, rule)))
            return false;
    } else {
        return false;
    }
    rule->cfa_offset = (int32_t)offset;
    return fits(offset, 32);
}

static bool compile_return_address(const struct cfi_value *value, uint64_t column,
                                   struct unwind_rule *rule)
{
    if (value->place == CFI_UNCHANGED) {
        rule->ra_register = (uint8_t)column;
        return column < ARCH_PC;
    }
    if (value->place == CFI_AT_CFA && fits_slot(value->offset)) {
        rule->ra_register = RULE_RA_IN_MEMORY;
        rule->ra_offset = (arch_slot_offset)value->offset;
        return true;
    }
    rule->ra_register = value->source_register;
    return value->place == CFI_IS_REGISTER && value->source_register < ARCH_PC;
}

static void compile_frame_pointer(const struct cfi_value *value, struct unwind_rule *rule)
{
    enum rule_fp_place place = value->place == CFI_UNCHANGED ? FP_UNCHANGED : FP_ELSEWHERE;
    int64_t offset = 0;
    if (value->place == CFI_AT_CFA) {
        place = FP_AT_CFA;
        offset = value->offset;
    } else if (value->place == CFI_AT_EXPRESSION) {
        struct cursor code = cfi_expression(value);
        uint8_t base = 0;
        if (take_register_offset(&code, &base, &offset) && base == ARCH_FP && !cursor_left(&code))
            place = FP_AT_FP;
    }
    rule->fp_place = (uint8_t)(fits_slot(offset) ? place : FP_ELSEWHERE);
    if (rule->fp_place != FP_ELSEWHERE)
        rule->fp_offset = (arch_slot_offset)offset;
}

static bool reads_signal_context(const struct unwind_rule *rule)
{
    return rule->cfa_indirect && rule->cfa_register == ARCH_SP &&
           rule->cfa_offset ==
               ARCH_SIGNAL_CONTEXT_OFFSET + offsetof(struct arch_signal_context, sp);
}

struct unwind_rule rule_from_row(const struct cfi_row *row, const struct cfi_common *common)
{
    const struct cfi_value *return_address = &row->registers[common->return_column];
    if (return_address->place == CFI_UNDEFINED)
        return (struct unwind_rule){.kind = RULE_ROOT};
    struct unwind_rule rule = {.kind = RULE_TABLE};
    if (!compile_cfa(&row->cfa, &rule))
        return host_rule;
    if (common->is_signal_frame)
        return reads_signal_context(&rule) ? (struct unwind_rule){.kind = RULE_SIGNAL} : host_rule;

    /* longjmp and setcontext give the stack pointer a rule of its own. */
    const struct cfi_value *sp = &row->registers[ARCH_SP];
    bool sp_is_cfa = sp->place == CFI_UNCHANGED || (sp->place == CFI_IS_CFA && !sp->offset);
    if (!sp_is_cfa || !compile_return_address(return_address, common->return_column, &rule))
        return host_rule;
    compile_frame_pointer(&row->registers[ARCH_FP], &rule);
    /* glibc's resolver for arm64 leaves the pair that the PLT has pushed out of its frame. */
    if (ARCH_HAS_LINK_REGISTER && rule.ra_offset == 8 && rule.fp_place == FP_UNCHANGED &&
        rule.cfa_offset <= INT16_MAX) {
        rule.cfa_offset += 16;
        rule.ra_offset -= 16;
    }
    return rule;
}

struct compilation {
    const struct elf_file *file;
    struct cfi_table *cfi;
    struct go_table *go;
    uint64_t next, end;         /* the offsets still to cover */
    uint64_t address_to_offset; /* in the current segment */
    const struct cfi_common *common;
    struct rule_span *spans;
    size_t count, capacity;
};

static bool is_unfinished(const struct compilation *job)
{
    return job->next < job->end && job->count < job->capacity;
}

static void cover(struct compilation *job, uint64_t until_offset, struct unwind_rule rule)
{
    if (until_offset <= job->next || !is_unfinished(job))
        return;
    if (!job->count || memcmp(&job->spans[job->count - 1].rule, &rule, sizeof rule) != 0)
        job->spans[job->count++] = (struct rule_span){job->next, rule};
    job->next = until_offset;
}

static uint64_t offset_until(const struct compilation *job, uint64_t address)
{
    uint64_t next_address = job->next - job->address_to_offset;
    return address <= next_address ? job->next
                                   : job->next + MIN(address - next_address, job->end - job->next);
}

static bool cover_row(void *context, const struct cfi_row *row)
{
    struct compilation *job = context;
    uint64_t until = offset_until(job, row->end);
    if (until > job->next)
        cover(job, until, rule_from_row(row, job->common));
    return is_unfinished(job);
}

static struct unwind_rule missing_rule(enum rule_kind kind, enum unwind_failure why)
{
    return (struct unwind_rule){.kind = (uint8_t)kind, .failure = why};
}

static void cover_gap(struct compilation *job, const GElf_Phdr *segment,
                      const struct cfi_function *gap, enum unwind_failure why)
{
    uint64_t address = job->next - job->address_to_offset;
    uint64_t end = gap->end;
    const struct elf_section *section = elf_file_section_at(job->file, address);
    bool is_plt = section && elf_section_is_plt(section);
    struct unwind_rule stub;
    if (is_plt)
        stub = machine_code_plt_rule(job->file, section, address, &end);
    if (is_plt || go_table_rule(job->go, address, &end, &stub)) {
        cover(job, offset_until(job, MIN(end, gap->end)), stub);
        return;
    }
    end = MIN(end, go_table_start_after(job->go, address));
    /* A gap can reach from _fini into the PLT. Stubs are aligned to 16 bytes. */
    if (job->file->sections->len)
        end = MIN(end,
                  section ? section->header.sh_addr + section->header.sh_size : (address | 15) + 1);
    uint64_t until = offset_until(job, end);
    uint64_t size = MIN(end, segment->p_vaddr + segment->p_filesz) -
                    MAX(gap->begin, section ? section->header.sh_addr : segment->p_vaddr);
    uint64_t entry = job->file->entry;
    if (entry && address - entry < ENTRY_STUB_BYTES) {
        cover(job, MIN(offset_until(job, entry + ENTRY_STUB_BYTES), until),
              missing_rule(RULE_ENTRY, why));
        return;
    }
    if (entry > address)
        until = MIN(until, offset_until(job, entry));
    bool is_stub = why == FAILURE_TABLE_NOT_FOUND && size <= MAX_STUB_BYTES;
    cover(job, until, is_stub ? host_rule : missing_rule(RULE_HOST, why));
}

static void cover_segment(struct compilation *job, const GElf_Phdr *segment)
{
    uint64_t end = job->end;
    job->end = job->next + MIN(end - job->next, segment->p_offset + segment->p_filesz - job->next);
    job->address_to_offset = segment->p_offset - segment->p_vaddr;
    while (is_unfinished(job)) {
        uint64_t before = job->next;
        struct cfi_function function;
        enum unwind_failure failure =
            cfi_table_find(job->cfi, job->next - job->address_to_offset, &function);
        job->common = &function.common;
        if (!failure)
            failure = cfi_run(&function, cover_row, job);
        if (failure)
            cover_gap(job, segment, &function, failure);
        if (job->next == before) /* addresses that wrap around */
            cover(job, job->end, missing_rule(RULE_FRAME_POINTER, FAILURE_NULL_UNWIND_TABLE));
    }
    job->common = NULL;
    job->end = end;
}

size_t rule_compile(struct binary *binary, uint64_t begin, uint64_t end, struct rule_span *spans,
                    size_t capacity)
{
    struct compilation job = {.file = binary->elf,
                              .cfi = binary_cfi(binary),
                              .go = binary_go(binary),
                              .next = begin,
                              .end = end,
                              .spans = spans,
                              .capacity = capacity};
    while (is_unfinished(&job)) {
        const GElf_Phdr *segment = elf_file_code_segment(job.file, job.next);
        if (segment)
            cover_segment(&job, segment);
        else
            cover(&job, job.next + 1, missing_rule(RULE_FRAME_POINTER, FAILURE_CHUNK_NOT_FOUND));
    }
    return job.count;
}
