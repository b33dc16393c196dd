/* The registers and the live stack of a sample that BPF handed over: a range of pages, and those
 * beyond it that the walk may need. The bytes never leave the daemon. The
 * collector fills it; after that it is immutable. */
#pragma once

#include <glib.h>

#include "bpf/contract.h"

struct stack_copy {
    uint64_t registers[ARCH_REGISTER_COUNT];
    bool is_in_call;
    uint8_t fp_state;
    uint64_t begin, end;
    size_t size; /* in memory */
    unsigned chain_count;
    struct stack_page_record *chain[MAX_CHAIN_PAGES];
    bool has_page[MAX_STACK_COPY_BYTES / STACK_PAGE_BYTES];
    uint8_t bytes[];
};

struct stack_copy *stack_copy_new(const struct handover_record *record);
void stack_copy_free(struct stack_copy *copy);

void stack_copy_add(struct stack_copy *copy, const struct stack_page_record *page);

/* Whether BPF tried to copy these bytes. */
bool stack_copy_spans(const struct stack_copy *copy, uint64_t address, size_t size);

/* `size` is at most a page. */
bool stack_copy_read(const struct stack_copy *copy, uint64_t address, void *out, size_t size);
