/* Sums the counts of stacks that are otherwise equal, in the order in which they first came. A
 * query passes millions of entries through this, so it is inline. All zeroes is an empty one. */
#pragma once

#include "aggregate/store/selection.h"

struct stack_sums {
    struct selected_stack *stacks;
    uint32_t *slots; /* open addressing, at most half full; an index plus one */
    uint32_t count, slot_count;
};

static inline void stack_sums_clear(struct stack_sums *sums)
{
    g_free(sums->stacks);
    g_free(sums->slots);
    *sums = (struct stack_sums){0};
}

static inline uint64_t stack_sums_hash(const struct selected_stack *stack)
{
    return hash_mix((uint64_t)stack->time_ns, (uint64_t)stack->labels << 32 | stack->stack);
}

/* Lets the cache misses of adding these overlap. */
static inline void stack_sums_prefetch(const struct stack_sums *sums,
                                       const struct selected_stack *stacks, size_t count)
{
    for (size_t i = 0; sums->count && i < count; i++) {
        uint32_t slot = sums->slots[stack_sums_hash(&stacks[i]) & (sums->slot_count - 1)];
        __builtin_prefetch(&sums->stacks[slot - (slot != 0)]);
    }
}

static inline uint32_t *stack_sums_slot(const struct stack_sums *sums,
                                        const struct selected_stack *stack)
{
    for (uint64_t hash = stack_sums_hash(stack);; hash++) {
        uint32_t *slot = &sums->slots[hash & (sums->slot_count - 1)];
        const struct selected_stack *held = *slot ? &sums->stacks[*slot - 1] : NULL;
        if (!held || (held->stack == stack->stack && held->labels == stack->labels &&
                      held->time_ns == stack->time_ns))
            return slot;
    }
}

static inline void stack_sums_grow(struct stack_sums *sums)
{
    sums->slot_count = MAX(2 * sums->slot_count, 256);
    sums->stacks = g_renew(struct selected_stack, sums->stacks, sums->slot_count / 2);
    g_free(sums->slots);
    sums->slots = g_new0(uint32_t, sums->slot_count);
    for (uint32_t i = 0; i < sums->count; i++)
        *stack_sums_slot(sums, &sums->stacks[i]) = i + 1;
}

/* False, with nothing added, if the stack is new and there are `max_count` already. */
static inline bool stack_sums_add(struct stack_sums *sums, struct selected_stack stack,
                                  size_t max_count)
{
    if (sums->count == sums->slot_count / 2)
        stack_sums_grow(sums);
    uint32_t *slot = stack_sums_slot(sums, &stack);
    if (*slot) {
        sums->stacks[*slot - 1].count += stack.count;
    } else if (sums->count < max_count) {
        sums->stacks[sums->count++] = stack;
        *slot = sums->count;
    }
    return *slot;
}
