/* Fills the rule table of bpf/rule.h, one block of code at a time, as walks need it. The host's
 * walk reads the same table as BPF, so what finishes a hand-over also prevents the next.
 * Any worker may call these. */
#pragma once

#include "aggregate/binary/binary.h"
#include "bpf/rule.h"

struct rule_cache;

/* `lines` has a power of two entries, `rules` RULE_DICTIONARY_SIZE. Both start zeroed, and must
 * outlive the cache. */
struct rule_cache *rule_cache_new(struct rule_line *lines, uint32_t line_count,
                                  struct unwind_rule *rules);
void rule_cache_free(struct rule_cache *cache);

/* The rule for a file offset; for anonymous code if `binary` is NULL. Reads. */
struct unwind_rule rule_cache_get(struct rule_cache *cache, struct binary *binary, uint64_t offset);

/* Keeps the rule that was worked out for an offset that had RULE_HOST. */
void rule_cache_put(struct rule_cache *cache, const struct binary *binary, uint64_t offset,
                    const struct unwind_rule *rule);
