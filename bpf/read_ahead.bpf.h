/* Reads of the target's memory that fetch their neighbours too.
 *
 * A call of the kernel's helper costs as much as copying several hundred bytes, most of all where
 * returns are guarded against speculation. What a walk reads next is usually close by. */
#pragma once

#include "bpf/contract.h"
#include "bpf/verifier.bpf.h"

#define READ_AHEAD_BYTES 1024

/* Whoever starts a sample sets `size` to 0. */
struct read_ahead {
    uint64_t begin, size;
    uint8_t bytes[2 * READ_AHEAD_BYTES]; /* the verifier adds the largest offset and size */
};

/* Where bytes are that have been fetched. */
static __always_inline const uint8_t *read_ahead_at(const struct read_ahead *held, uint64_t address)
{
    return held->bytes + opaque(address - held->begin) % READ_AHEAD_BYTES;
}

/* Makes sure that `size` bytes are held. If they must be read, so are up to `before` and `after`
 * bytes around `address`, within its page: the next one may be missing. */
static __always_inline bool read_ahead_fetch(struct read_ahead *held, uint64_t address,
                                             uint64_t size, uint64_t before, uint64_t after)
{
    uint64_t into = address - held->begin;
    if (into < held->size && size <= held->size - into)
        return true;
    uint64_t in_page = address % STACK_PAGE_BYTES;
    before = lesser(before, in_page);
    after = lesser(after, STACK_PAGE_BYTES - in_page);
    uint64_t total = before + (size > after ? size : after);
    held->begin = address - before;
    held->size = read_at_most(held->bytes, total, READ_AHEAD_BYTES, held->begin) ? total : 0;
    return held->size;
}
