#include "aggregate/unwind/stack_copy.h"

struct stack_copy *stack_copy_new(const struct handover_record *record)
{
    size_t size = sizeof(struct stack_copy) + (record->stack_end - record->stack_begin);
    struct stack_copy *copy = g_malloc(size);
    *copy = (struct stack_copy){.begin = record->stack_begin,
                                .end = record->stack_end,
                                .size = size,
                                .is_in_call = record->is_in_call,
                                .fp_state = (uint8_t)record->fp_state};
    memcpy(copy->registers, record->registers, sizeof copy->registers);
    return copy;
}

void stack_copy_free(struct stack_copy *copy)
{
    for (unsigned i = 0; copy && i < copy->chain_count; i++)
        g_free(copy->chain[i]);
    g_free(copy);
}

bool stack_copy_spans(const struct stack_copy *copy, uint64_t address, size_t size)
{
    return address - copy->begin < copy->end - copy->begin && size <= copy->end - address;
}

void stack_copy_add(struct stack_copy *copy, const struct stack_page_record *page)
{
    if (stack_copy_spans(copy, page->address, STACK_PAGE_BYTES)) {
        memcpy(copy->bytes + (page->address - copy->begin), page->bytes, STACK_PAGE_BYTES);
        copy->has_page[(page->address - copy->begin) / STACK_PAGE_BYTES] = true;
    } else if (copy->chain_count < MAX_CHAIN_PAGES) {
        copy->chain[copy->chain_count++] = g_memdup2(page, sizeof *page);
        copy->size += sizeof *page;
    }
}

static const uint8_t *byte_at(const struct stack_copy *copy, uint64_t address)
{
    uint64_t into = address - copy->begin;
    if (stack_copy_spans(copy, address, 1) && copy->has_page[into / STACK_PAGE_BYTES])
        return copy->bytes + into;
    for (unsigned i = 0; i < copy->chain_count; i++) {
        into = address - copy->chain[i]->address;
        if (into < STACK_PAGE_BYTES)
            return copy->chain[i]->bytes + into;
    }
    return NULL;
}

bool stack_copy_read(const struct stack_copy *copy, uint64_t address, void *out, size_t size)
{
    size_t head = MIN(size, STACK_PAGE_BYTES - address % STACK_PAGE_BYTES);
    const uint8_t *first = byte_at(copy, address);
    const uint8_t *second = head < size ? byte_at(copy, address + head) : first;
    if (!first || !second)
        return false;
    memcpy(out, first, head);
    memcpy((uint8_t *)out + head, second, size - head);
    return true;
}
