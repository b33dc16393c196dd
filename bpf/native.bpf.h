/* The native walk: find the mapping, find the rule, step; stop where either is not cached. */
#pragma once

#include "bpf/state.bpf.h"

static __always_inline bool mapping_holds(const struct view_mapping *mapping, uint64_t address)
{
    return address - mapping->start < mapping->size;
}

static __always_inline bool mapping_is_loaded(const struct view_mapping *mapping)
{
    uint32_t value = 0;
    return unwind_read(NULL, mapping->start + (uint64_t)(int64_t)mapping->check_offset, &value,
                       sizeof value) &&
           value == mapping->check_value;
}

static __always_inline bool enter_spilled_mapping(struct scratch *scratch,
                                                  const struct process_view *view)
{
    uint64_t key = view_spill_key(view, scratch->cursor.pc);
    const struct view_mapping *spilled = view->spill_id ? bpf_map_lookup_elem(&spills, &key) : NULL;
    if (!spilled)
        return false;
    scratch->mapping = *spilled;
    return mapping_holds(&scratch->mapping, scratch->cursor.pc) &&
           (!scratch->mapping.check_offset || mapping_is_loaded(&scratch->mapping));
}

/* Makes the mapping of the cursor's address the current one. */
__noinline int enter_mapping(void)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return 0;
    const struct process_view *view = bpf_map_lookup_elem(&views, &scratch->sample.process_key);
    if (!view)
        return 0;

    uint64_t index = 0;
    for (uint64_t step = VIEW_MAPPINGS / 2; step; step /= 2) {
        uint64_t next = index + step;
        if (index_below(&next, VIEW_MAPPINGS) && next < view->count &&
            view->mappings[next].start <= scratch->cursor.pc)
            index = next;
    }
    if (!index_below(&index, VIEW_MAPPINGS))
        return 0;
    struct view_mapping *mapping = &scratch->mapping;
    *mapping = view->mappings[index];
    if (!mapping_holds(mapping, scratch->cursor.pc))
        return enter_spilled_mapping(scratch, view);

    if (!mapping->check_offset || scratch->checked_mappings >> index & 1)
        return 1;
    scratch->checked_mappings |= 1ULL << index;
    return mapping_is_loaded(mapping);
}

__noinline int find_rule_id(uint64_t file_id, uint64_t file_offset, uint32_t shift)
{
    uint64_t key = rule_line_key(file_id, file_offset, shift);
#pragma nounroll
    for (uint32_t way = 0; way < RULE_LINE_WAYS; way++) {
        const struct rule_line *line =
            map_entry(&rule_lines, ((uint32_t)key + way) & settings.rule_line_mask);
        if (line && line->key == key)
            return (int)rule_line_find(line, key, file_offset, shift);
    }
    return RULE_ID_MISS;
}

/* Returns an enum unwind_result. */
__noinline int apply_rule(uint64_t slot)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return UNWIND_FAILED;
    return (int)unwind_step(&scratch->cursor, &scratch->memos[slot % RULE_MEMOS].rule,
                            &scratch->stack);
}

/* The dictionary's entry for a miss is RULE_HOST. */
static __always_inline int take_rule(struct scratch *scratch, uint64_t slot, uint64_t place, int id)
{
    struct rule_memo *memo = &scratch->memos[opaque(slot) % RULE_MEMOS];
    memo->rule = shared.rules[(uint32_t)id % RULE_DICTIONARY_SIZE];
    memo->place = memo->rule.kind == RULE_HOST ? 0 : place;
    return apply_rule(slot);
}

static __always_inline int take_step(struct scratch *scratch)
{
    const struct view_mapping *mapping = &scratch->mapping;
    if (mapping->file_id == FILE_ID_ANONYMOUS)
        return take_rule(scratch, 0, 0, RULE_ID_ANONYMOUS);
    uint64_t file_offset =
        scratch->cursor.pc - mapping->start + ((uint64_t)mapping->file_page << VIEW_PAGE_SHIFT);
    uint64_t place = hash_mix(mapping->file_id, file_offset);
    /* A leaf's address seldom recurs, so it displaces no caller's. */
    uint64_t slot = opaque(scratch->cursor.interrupted ? 0 : place) % RULE_MEMOS;
    int result = UNWIND_NEEDS_HOST;
    if (scratch->memos[slot].place == place) {
        result = apply_rule(slot);
    } else {
        int id = find_rule_id(mapping->file_id, file_offset, RULE_BLOCK_SHIFT);
        if (id == RULE_ID_FINER)
            id = find_rule_id(mapping->file_id, file_offset, RULE_FINE_BLOCK_SHIFT);
        result = take_rule(scratch, slot, place, id);
    }
    if (result != UNWIND_NEEDS_HOST)
        return result;
    return take_rule(scratch, 0, 0, find_rule_id(mapping->file_id, file_offset, RULE_EXACT_SHIFT));
}

static __always_inline int end_walk(struct scratch *scratch, enum walk_state state)
{
    scratch->sample.state = (uint8_t)state;
    return 0;
}

/* A copy from the last restart might not reach this frame, and then user space would never learn
 * its rule. So a hand-over would start here, with the three registers that the cursor follows. */
__noinline int restart_here(void)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return 0;
    struct unwind_cursor *cursor = &scratch->cursor;
    uint8_t failure = cursor->failure;
    unwind_load_fp(cursor, NULL); /* its slot is below the copy; if need be, the host fails on it */
    cursor->failure = failure;
    cursor->registers[ARCH_FP] = cursor->fp;
    cursor->registers[ARCH_SP] = cursor->sp;
    cursor->registers[ARCH_PC] = cursor->pc;
    return 1;
}

__noinline int walk_native_frame(void)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return 0;
    struct sample_record *sample = &scratch->sample;
    struct unwind_cursor *cursor = &scratch->cursor;

    bool is_far = (int64_t)(cursor->sp - cursor->registers[ARCH_SP]) > (int64_t)RESTART_BYTES;
    if (cursor->interrupted || (is_far && restart_here())) {
        scratch->restart_is_in_call = !cursor->interrupted;
        scratch->restart_fp_state = cursor->fp_state;
        scratch->restart_depth = sample->native_depth;
        scratch->restart_digest = sample->files_digest;
    }
    if (!mapping_holds(&scratch->mapping, cursor->pc) && !enter_mapping())
        return end_walk(scratch, WALK_NEEDS_VIEW);
    if (sample->native_depth >= (sample->runtime_words ? MAX_NATIVE_DEPTH : MAX_STACK_DEPTH) ||
        !push_words(scratch, cursor->pc, cursor->sp))
        return end_walk(scratch, WALK_TRUNCATED);
    sample->native_depth++;
    sample->files_digest = hash_mix(sample->files_digest, scratch->mapping.file_id);
    scratch->stack_hash = hash_mix(scratch->stack_hash, cursor->pc);

    switch (take_step(scratch)) {
    case UNWIND_CALLER:
        return 1;
    case UNWIND_ROOT:
        return end_walk(scratch, WALK_COMPLETE);
    case UNWIND_NEEDS_HOST:
        return end_walk(scratch, WALK_NEEDS_RULE);
    default:
        sample->failure = cursor->failure;
        return end_walk(scratch, WALK_FAILED);
    }
}

DEFINE_LOOP(walk_native_stack, walk_native_frame)
