#include "bpf/kernel_layout.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

#include "bpf/error.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

struct excerpt {
    const char *strings;
    GPtrArray *types;   /* the kernel's, by ID */
    GHashTable *names;  /* that are wanted */
    GHashTable *copies; /* the ID in `btf`, by the kernel's type */
    struct btf *btf;
};

/* What follows a type's record. SIZE_MAX for a kind that is newer than this list. */
static size_t tail_bytes(const struct btf_type *type)
{
    size_t count = btf_vlen(type);
    switch (btf_kind(type)) {
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_DECL_TAG:
        return sizeof(uint32_t);
    case BTF_KIND_ARRAY:
        return sizeof(struct btf_array);
    case BTF_KIND_ENUM:
    case BTF_KIND_FUNC_PROTO:
        return count * 2 * sizeof(uint32_t);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
    case BTF_KIND_DATASEC:
    case BTF_KIND_ENUM64:
        return count * 3 * sizeof(uint32_t);
    default:
        return btf_kind(type) <= BTF_KIND_ENUM64 ? 0 : SIZE_MAX;
    }
}

/* A structure that the programs need is one of the first, so a new kind may well come after it. */
static GPtrArray *list_types(const char *at, const char *end)
{
    GPtrArray *types = g_ptr_array_new();
    g_ptr_array_add(types, NULL); /* void */
    for (const struct btf_type *type = NULL; at < end; at += sizeof *type + tail_bytes(type)) {
        type = (const void *)at;
        if (tail_bytes(type) == SIZE_MAX)
            break;
        g_ptr_array_add(types, (void *)type);
    }
    return types;
}

static GHashTable *list_names(const struct btf *wanted)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t id = 1; id < btf__type_cnt(wanted); id++) {
        const struct btf_type *type = btf__type_by_id(wanted, id);
        if (!btf_is_struct(type))
            continue;
        g_hash_table_add(names, (void *)btf__name_by_offset(wanted, type->name_off));
        for (int i = 0; i < btf_vlen(type); i++)
            g_hash_table_add(names,
                             (void *)btf__name_by_offset(wanted, btf_members(type)[i].name_off));
    }
    return names;
}

static int copy_type(struct excerpt *excerpt, uint32_t id);

/* A member without a name may hold one that is wanted. */
static int copy_composite(struct excerpt *excerpt, const struct btf_type *type)
{
    const struct btf_member *members = btf_members(type);
    g_autofree int *copies = g_new0(int, btf_vlen(type));
    for (int i = 0; i < btf_vlen(type); i++)
        if (!members[i].name_off ||
            g_hash_table_contains(excerpt->names, excerpt->strings + members[i].name_off))
            copies[i] = copy_type(excerpt, members[i].type);
    int id = (btf_is_union(type) ? btf__add_union : btf__add_struct)(
        excerpt->btf, excerpt->strings + type->name_off, type->size);
    for (uint32_t i = 0; i < btf_vlen(type); i++)
        if (copies[i] > 0)
            btf__add_field(excerpt->btf, excerpt->strings + members[i].name_off, copies[i],
                           btf_member_bit_offset(type, i), btf_member_bitfield_size(type, i));
    return id;
}

static int add_copy(struct excerpt *excerpt, const struct btf_type *type)
{
    if (btf_is_mod(type) || btf_is_typedef(type))
        return copy_type(excerpt, type->type);
    if (btf_is_ptr(type))
        return btf__add_ptr(excerpt->btf, 0);
    if (btf_is_int(type))
        return btf__add_int(excerpt->btf, excerpt->strings + type->name_off, type->size,
                            btf_int_encoding(type));
    if (btf_is_composite(type))
        return copy_composite(excerpt, type);
    int element = btf_is_array(type) ? copy_type(excerpt, btf_array(type)->type) : 0;
    if (element <= 0)
        return 0;
    return btf__add_array(excerpt->btf, copy_type(excerpt, btf_array(type)->index_type), element,
                          btf_array(type)->nelems);
}

/* Not above 0 for a type that the programs have no use for. */
static int copy_type(struct excerpt *excerpt, uint32_t id)
{
    void *type = id < excerpt->types->len ? excerpt->types->pdata[id] : NULL;
    if (type && !g_hash_table_contains(excerpt->copies, type))
        g_hash_table_insert(excerpt->copies, type, GINT_TO_POINTER(add_copy(excerpt, type)));
    return GPOINTER_TO_INT(g_hash_table_lookup(excerpt->copies, type));
}

bool kernel_layout_write(int fd, const struct btf *wanted, GError **error)
{
    g_autofree char *file = NULL;
    if (!g_file_get_contents(KERNEL_BTF, &file, NULL, NULL))
        return FAIL(error, KERNEL_BTF " is missing: mount /sys, and run a kernel built with "
                                      "CONFIG_DEBUG_INFO_BTF");
    const struct btf_header *header = (const void *)file;
    const char *first = file + header->hdr_len + header->type_off;
    g_autoptr(GPtrArray) types = list_types(first, first + header->type_len);
    g_autoptr(GHashTable) names = list_names(wanted);
    g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
    struct excerpt excerpt = {file + header->hdr_len + header->str_off, types, names, copies,
                              btf__new_empty()};
    for (uint32_t id = 1; id < types->len; id++) {
        const struct btf_type *type = types->pdata[id];
        if (btf_is_struct(type) && type->name_off &&
            g_hash_table_contains(names, excerpt.strings + type->name_off))
            copy_type(&excerpt, id);
    }
    uint32_t size = 0;
    const void *bytes = btf__raw_data(excerpt.btf, &size);
    bool is_written = write(fd, bytes, size) == size ||
                      FAIL(error, "cannot write the kernel's layout: %s", g_strerror(errno));
    btf__free(excerpt.btf);
    return is_written;
}
