#include "aggregate/binary/code_path.h"

#include <glib.h>

static bool is_same(const struct path_value *a, const struct path_value *b)
{
    return a->base == b->base && a->loads == b->loads &&
           !memcmp(a->offsets, b->offsets, sizeof a->offsets);
}

/* A lost stack pointer gets a base of its own, so that what is stored by it can be found again. */
void path_set(struct code_path *path, unsigned number, struct path_value value)
{
    if (number == ARCH_SP && value.base == PATH_BASE_UNKNOWN &&
        ARCH_REGISTER_COUNT + path->lost_bases < PATH_BASE_UNKNOWN)
        value = (struct path_value){.base = (uint8_t)(ARCH_REGISTER_COUNT + path->lost_bases++)};
    path->registers[number] = value;
}

/* Only what a return needs is remembered. */
static bool is_worth_keeping(const struct code_path *path, struct path_value address,
                             struct path_value value)
{
    if (address.base == PATH_BASE_UNKNOWN || value.base == PATH_BASE_UNKNOWN)
        return false;
    bool is_push = is_same(&address, &path->registers[ARCH_SP]); /* vfork's is its return address */
    return (is_push && !ARCH_HAS_LINK_REGISTER) || is_same(&value, &path->registers[ARCH_FP]) ||
           is_same(&value, &path->registers[ARCH_RETURN]) ||
           (value.base == ARCH_SP && address.base >= ARCH_REGISTER_COUNT);
}

void path_store(struct code_path *path, struct path_value address, struct path_value value)
{
    for (unsigned i = 0; i < path->store_count; i++) {
        if (is_same(&path->stores[i].address, &address)) {
            path->stores[i].value = value;
            return;
        }
    }
    if (path->store_count < PATH_MAX_STORES && is_worth_keeping(path, address, value))
        path->stores[path->store_count++] = (struct path_store){address, value};
}

struct path_value path_load(const struct code_path *path, struct path_value address)
{
    for (unsigned i = 0; i < path->store_count; i++)
        if (is_same(&path->stores[i].address, &address))
            return path->stores[i].value;
    /* What is below the stack pointer now will have been overwritten by then. */
    bool is_unwritten = address.base == ARCH_SP && !address.loads && address.offsets[0] < 0;
    if (address.base >= ARCH_REGISTER_COUNT || address.loads == PATH_MAX_LOADS || is_unwritten)
        return PATH_UNKNOWN;
    address.loads++;
    return address;
}
