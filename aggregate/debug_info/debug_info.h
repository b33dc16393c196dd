/* Gives stored frames their source lines and inlined calls, after the fact. A frame is first named
 * from symbols, and keeps that name if its reader dies or is late. A thread of its own talks to the
 * readers. Any thread may call these. */
#pragma once

#include "aggregate/counters.h"
#include "aggregate/debug_info/protocol.h"
#include "aggregate/store/store.h"

struct debug_info;

/* `urls` are those of debuginfod servers, or NULL. It starts a child, but no thread yet. */
struct debug_info *debug_info_new(const char *urls, const char *cache, struct store *store,
                                  struct counters *counters, GError **error);
void debug_info_free(struct debug_info *info);

/* Where a binary's DWARF is. Without `fd`, it is fetched by the order's build ID. */
struct dwarf_files {
    int fd, shared_fd; /* or -1 */
    struct order order;
};

struct line_question {
    struct frame_key key; /* of a frame that is in the store */
    uint64_t address;
};

/* False if the binary is not known: then call debug_info_add_binary() and ask again. */
bool debug_info_ask(struct debug_info *info, uint64_t binary_id, struct line_question question);

/* Takes over the descriptors. */
void debug_info_add_binary(struct debug_info *info, uint64_t binary_id, struct dwarf_files files);

/* Questions wait for this, so that readers are woken seldom. It also ends idle readers. */
void debug_info_wake(struct debug_info *info);

/* Wakes, and waits up to a second for the answers; but never for a fetch. */
void debug_info_flush(struct debug_info *info);
