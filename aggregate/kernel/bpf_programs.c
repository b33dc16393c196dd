#include "aggregate/kernel/bpf_programs.h"

#include <bpf/bpf.h>
#include <glib.h>
#include <unistd.h>

#define MAX_FUNCTIONS_PER_PROGRAM 256

struct code_range {
    uint64_t begin;
    uint32_t size, program_id;
};

struct bpf_programs {
    uint32_t last_id; /* IDs only grow, so each program is read once */
    GArray *ranges;   /* oldest first */
    unsigned ranges_when_fresh;
};

struct bpf_programs *bpf_programs_new(void)
{
    struct bpf_programs *programs = g_new0(struct bpf_programs, 1);
    programs->ranges = g_array_new(false, false, sizeof(struct code_range));
    return programs;
}

void bpf_programs_free(struct bpf_programs *programs)
{
    if (programs)
        g_array_unref(programs->ranges);
    g_free(programs);
}

static bool describe(uint32_t id, struct bpf_prog_info *info)
{
    uint32_t size = sizeof *info;
    int fd = bpf_prog_get_fd_by_id(id);
    if (fd < 0)
        return false;
    int failed = bpf_obj_get_info_by_fd(fd, info, &size);
    close(fd);
    return !failed;
}

static void add_program(struct bpf_programs *programs, uint32_t id)
{
    uint64_t addresses[MAX_FUNCTIONS_PER_PROGRAM] = {0};
    uint32_t sizes[MAX_FUNCTIONS_PER_PROGRAM] = {0};
    struct bpf_prog_info info = {.nr_jited_ksyms = MAX_FUNCTIONS_PER_PROGRAM,
                                 .jited_ksyms = (uintptr_t)addresses,
                                 .nr_jited_func_lens = MAX_FUNCTIONS_PER_PROGRAM,
                                 .jited_func_lens = (uintptr_t)sizes};
    if (!describe(id, &info))
        return;
    for (size_t i = 0; i < MAX_FUNCTIONS_PER_PROGRAM && addresses[i]; i++) {
        struct code_range range = {addresses[i], sizes[i], id};
        g_array_append_val(programs->ranges, range);
    }
}

static void catch_up(struct bpf_programs *programs)
{
    if (programs->ranges->len > 2 * programs->ranges_when_fresh + 256) { /* most are gone */
        g_array_set_size(programs->ranges, 0);
        programs->last_id = 0;
    }
    bool is_fresh = !programs->last_id;
    for (uint32_t id = 0; !bpf_prog_get_next_id(programs->last_id, &id); programs->last_id = id)
        add_program(programs, id);
    if (is_fresh)
        programs->ranges_when_fresh = programs->ranges->len;
}

char *bpf_programs_find(struct bpf_programs *programs, uint64_t address)
{
    catch_up(programs);
    for (unsigned i = programs->ranges->len; i-- > 0;) {
        const struct code_range *range = &g_array_index(programs->ranges, struct code_range, i);
        struct bpf_prog_info info = {0};
        if (address - range->begin < range->size && describe(range->program_id, &info))
            return g_strdup_printf("bpf_prog_%.*s", (int)sizeof info.name,
                                   info.name[0] ? info.name : "unnamed");
    }
    return NULL;
}
