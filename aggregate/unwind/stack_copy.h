/* The registers and the live stack of a sample that BPF handed over. The bytes never leave the
 * daemon. The collector fills it; after that it is immutable. */
#pragma once

#include <glib.h>

#include "bpf/contract.h"

struct stack_copy {
    uint64_t registers[ARCH_REGISTER_COUNT];
    uint64_t begin, end;
    bool has_page[MAX_STACK_COPY_BYTES / STACK_PAGE_BYTES];
    uint8_t bytes[];
};

static inline size_t stack_copy_bytes(const struct handover_record *record)
{
    return sizeof(struct stack_copy) + (record->stack_end - record->stack_begin);
}

/* g_free() frees it. */
static inline struct stack_copy *stack_copy_new(const struct handover_record *record)
{
    struct stack_copy *copy = g_malloc(stack_copy_bytes(record));
    *copy = (struct stack_copy){.begin = record->stack_begin, .end = record->stack_end};
    memcpy(copy->registers, record->registers, sizeof copy->registers);
    return copy;
}

static inline bool stack_copy_spans(const struct stack_copy *copy, uint64_t address, size_t size)
{
    uint64_t into = address - copy->begin;
    return into < copy->end - copy->begin && size <= copy->end - address;
}

static inline void stack_copy_add(struct stack_copy *copy, const struct stack_page_record *page)
{
    if (!stack_copy_spans(copy, page->address, STACK_PAGE_BYTES))
        return;
    memcpy(copy->bytes + (page->address - copy->begin), page->bytes, STACK_PAGE_BYTES);
    copy->has_page[(page->address - copy->begin) / STACK_PAGE_BYTES] = true;
}

/* `size` is at most a page. */
static inline bool stack_copy_read(const struct stack_copy *copy, uint64_t address, void *out,
                                   size_t size)
{
    uint64_t into = address - copy->begin;
    if (!size || !stack_copy_spans(copy, address, size) ||
        !copy->has_page[into / STACK_PAGE_BYTES] ||
        !copy->has_page[(into + size - 1) / STACK_PAGE_BYTES])
        return false;
    memcpy(out, copy->bytes + into, size);
    return true;
}
