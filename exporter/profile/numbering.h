/* A profile numbers things 1 to N in the order written. This maps a catalog's IDs to those numbers.
 * It is kept from one profile to the next, so that a small profile of a large catalog is cheap.
 * All zeroes is an empty one. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct numbering {
    uint32_t *by_id; /* 0: not numbered */
    uint32_t *ids;   /* in the order numbered */
    uint32_t count, capacity, id_limit;
};

static inline void numbering_clear(struct numbering *numbering)
{
    g_free(numbering->by_id);
    g_free(numbering->ids);
    *numbering = (struct numbering){0};
}

/* Makes room for the IDs below `id_limit`. Nothing may be numbered. */
static inline void numbering_prepare(struct numbering *numbering, uint32_t id_limit)
{
    if (id_limit <= numbering->id_limit)
        return;
    numbering_clear(numbering);
    numbering->id_limit = id_limit + id_limit / 4;
    numbering->by_id = g_new0(uint32_t, numbering->id_limit);
}

static inline uint32_t numbering_assign(struct numbering *numbering, uint32_t id)
{
    if (numbering->count == numbering->capacity) {
        numbering->capacity = 2 * numbering->capacity + 64;
        numbering->ids = g_renew(uint32_t, numbering->ids, numbering->capacity);
    }
    numbering->ids[numbering->count++] = id;
    return numbering->by_id[id] = numbering->count;
}

/* Forgets all but the first `count`. */
static inline void numbering_rewind(struct numbering *numbering, uint32_t count)
{
    while (numbering->count > count)
        numbering->by_id[numbering->ids[--numbering->count]] = 0;
}
