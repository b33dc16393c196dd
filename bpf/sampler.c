#include "bpf/sampler.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bpf/clock.h"
#include "bpf/error.h"
#include "bpf/kernel_layout.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "sampler.skel.h"
#pragma GCC diagnostic pop

#define MIB (1U << 20)

/* What the kernel adds to each entry of a hash map: its header and its share of the buckets. */
#define HASH_ENTRY_OVERHEAD_BYTES 64

struct sampler {
    const struct sampler_options *options;
    struct sampler_bpf *skeleton;
    struct sampler_tables tables;
    struct ring_buffer *ring;
    sampler_record_fn *on_record;
    void *context;
    size_t drained_bytes;
};

G_GNUC_PRINTF(2, 0)
static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level != LIBBPF_DEBUG) {
        g_autofree char *text = g_strdup_vprintf(format, arguments);
        g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
        for (char **line = lines; *line; line++)
            g_debug("%s", *line);
    }
    return 0;
}

static bool fail_in_kernel(GError **error, const char *action)
{
    if (errno == EPERM)
        return FAIL(error,
                    "cannot %s: not permitted. Run as root, or grant CAP_BPF and CAP_PERFMON "
                    "(and CAP_SYS_RESOURCE on Linux 5.10)",
                    action);
    return FAIL(error,
                "cannot %s: %s. Linux 5.10 or later with CONFIG_BPF_EVENTS is needed; "
                "--log.level=debug shows what the kernel said",
                action, g_strerror(errno));
}

static bool configure(struct sampler *sampler, GError **error)
{
    const struct sampler_options *options = sampler->options;
    struct sampler_settings *settings = &sampler->skeleton->rodata->settings;

    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    struct stat namespace;
    if (!self || g_ascii_strtoll(self, NULL, 10) != getpid() ||
        stat("/proc/self/ns/pid", &namespace))
        return FAIL(error, "/proc is not mounted for this PID namespace: mount it, as "
                           "`unshare --mount-proc` does");

    settings->pid_namespace_inode = (uint32_t)namespace.st_ino;
    settings->started_ns = (uint64_t)now_ns();
    settings->user_stacks = options->user_stacks;
    settings->kernel_stacks = options->kernel_stacks;
    settings->label_thread = options->label_thread;
    settings->pid_count = options->pids->len;
    for (unsigned i = 0; i < options->pids->len; i++)
        settings->pids[i] = g_array_index(options->pids, uint32_t, i);
    settings->cgroup_count = options->cgroups->len;
    settings->comm_count = options->comms->len;
    for (unsigned i = 0; i < options->comms->len; i++)
        g_strlcpy((char *)settings->comms[i], options->comms->pdata[i], COMM_BYTES);
    bpf_program__set_autoload(sampler->skeleton->progs.on_fork, options->pids->len);
    return true;
}

static uint32_t power_of_two_within(uint64_t wanted, uint32_t least, uint32_t most)
{
    return 1U << g_bit_storage(CLAMP(wanted, least, most) - 1);
}

static void size_maps(struct sampler *sampler)
{
    struct sampler_bpf *skeleton = sampler->skeleton;
    struct sampler_tables *tables = &sampler->tables;
    uint64_t online = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    tables->cpu_count = (unsigned)libbpf_num_possible_cpus();
    tables->rule_line_count = power_of_two_within(online * 1024, 16384, 65536);
    /* The least must hold one whole stack copy on top of the level that wakes the daemon. */
    uint32_t ring_bytes =
        power_of_two_within(online * sampler->options->frequency_hz * 2048, 2 * MIB, 16 * MIB);

    bpf_map__set_max_entries(skeleton->maps.ring, ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.scratches, tables->cpu_count);
    bpf_map__set_max_entries(skeleton->maps.python_scratches, tables->cpu_count);
    bpf_map__set_max_entries(skeleton->maps.interpreters, (uint32_t)(2048 + online * 64));
    bpf_map__set_max_entries(skeleton->maps.counts, tables->cpu_count);
    bpf_map__set_max_entries(skeleton->maps.rule_lines, tables->rule_line_count);
    /* An LRU map hands its free entries to the CPUs 128 at a time. */
    bpf_map__set_max_entries(skeleton->maps.views, (uint32_t)MIN(384 + online * 128, 4096));
    bpf_map__set_max_entries(skeleton->maps.spills, (uint32_t)(2048 + online * 128));
    bpf_map__set_max_entries(skeleton->maps.executables, (uint32_t)(1024 + online * 128));
    bpf_map__set_max_entries(skeleton->maps.descendants, sampler->options->pids->len ? 16384 : 1);

    struct sampler_settings *settings = &skeleton->rodata->settings;
    settings->rule_line_mask = tables->rule_line_count - 1;
    settings->wakeup_bytes = ring_bytes / 3;
    settings->stack_limit_bytes = ring_bytes - ring_bytes / 4;

    struct bpf_map *map = NULL;
    bpf_object__for_each_map (map, skeleton->obj) {
        size_t entry_bytes = bpf_map__value_size(map);
        if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
            entry_bytes = 1;
        else if (bpf_map__type(map) != BPF_MAP_TYPE_ARRAY)
            entry_bytes += bpf_map__key_size(map) + HASH_ENTRY_OVERHEAD_BYTES;
        tables->bytes += entry_bytes * bpf_map__max_entries(map);
    }
}

static size_t array_bytes(const struct bpf_map *map)
{
    return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

static void *share_array(const struct bpf_map *map, int protection)
{
    void *memory = mmap(NULL, array_bytes(map), protection, MAP_SHARED, bpf_map__fd(map), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static int pass_record(void *context, void *record, size_t size)
{
    struct sampler *sampler = context;
    sampler->on_record(sampler->context, record, size);
    sampler->drained_bytes += size;
    /* libbpf goes on for as long as records keep coming, unless told to stop. */
    return sampler->drained_bytes > bpf_map__max_entries(sampler->skeleton->maps.ring) ? -1 : 0;
}

static bool open_maps(struct sampler *sampler)
{
    struct sampler_bpf *skeleton = sampler->skeleton;
    struct sampler_tables *tables = &sampler->tables;
    tables->rules = skeleton->bss->shared.rules;
    tables->python = &skeleton->bss->python_shared;
    tables->cpus = share_array(skeleton->maps.counts, PROT_READ);
    tables->rule_lines = share_array(skeleton->maps.rule_lines, PROT_READ | PROT_WRITE);
    sampler->ring = ring_buffer__new(bpf_map__fd(skeleton->maps.ring), pass_record, sampler, NULL);
    return tables->cpus && tables->rule_lines && sampler->ring;
}

static bool attach_tracepoints(struct sampler *sampler)
{
    struct sampler_bpf *skeleton = sampler->skeleton;
    struct bpf_link *once = bpf_program__attach(skeleton->progs.find_user_registers);
    if (!once)
        return false;
    bpf_link__destroy(once); /* its close() is the system call that the program sees */

    if (sampler->options->pids->len) {
        skeleton->links.on_fork = bpf_program__attach(skeleton->progs.on_fork);
        if (!skeleton->links.on_fork)
            return false;
    }
    skeleton->links.on_exec = bpf_program__attach(skeleton->progs.on_exec);
    return skeleton->links.on_exec;
}

static bool load_programs(struct sampler *sampler, int layout_fd, GError **error)
{
    g_autofree char *layout_path = g_strdup_printf("/proc/self/fd/%d", layout_fd);
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = layout_path);
    sampler->skeleton = sampler_bpf__open_opts(&options);
    if (!sampler->skeleton)
        return fail_in_kernel(error, "open the BPF programs");
    if (!configure(sampler, error) ||
        !kernel_layout_write(layout_fd, bpf_object__btf(sampler->skeleton->obj), error))
        return false;
    size_maps(sampler);
    return !sampler_bpf__load(sampler->skeleton) || fail_in_kernel(error, "load the BPF programs");
}

static bool load(struct sampler *sampler, GError **error)
{
    libbpf_set_print(log_libbpf);
    int layout_fd = memfd_create("kernel layout", MFD_CLOEXEC);
    bool is_loaded = load_programs(sampler, layout_fd, error);
    close(layout_fd);
    if (!is_loaded)
        return false;
    if (!open_maps(sampler))
        return fail_in_kernel(error, "map the BPF tables");
    sampler_refresh_cgroups(sampler);
    if (!attach_tracepoints(sampler))
        return fail_in_kernel(error, "attach the BPF programs");
    return true;
}

struct sampler *sampler_new(const struct sampler_options *options, sampler_record_fn *on_record,
                            void *context, GError **error)
{
    struct sampler *sampler = g_new(struct sampler, 1);
    *sampler = (struct sampler){.options = options, .on_record = on_record, .context = context};
    if (!load(sampler, error))
        g_clear_pointer(&sampler, sampler_free);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    ring_buffer__free(sampler->ring);
    if (sampler->tables.cpus)
        munmap((void *)sampler->tables.cpus, array_bytes(sampler->skeleton->maps.counts));
    if (sampler->tables.rule_lines)
        munmap(sampler->tables.rule_lines, array_bytes(sampler->skeleton->maps.rule_lines));
    sampler_bpf__destroy(sampler->skeleton);
    g_free(sampler);
}

const struct sampler_tables *sampler_tables(const struct sampler *sampler)
{
    return &sampler->tables;
}

struct bpf_program *sampler_tick_program(const struct sampler *sampler)
{
    return sampler->skeleton->progs.on_tick;
}

int sampler_wakeup_fd(const struct sampler *sampler)
{
    return bpf_map__fd(sampler->skeleton->maps.ring);
}

bool sampler_drain(struct sampler *sampler)
{
    sampler->drained_bytes = 0;
    return ring_buffer__consume(sampler->ring) >= 0;
}

void sampler_refresh_cgroups(struct sampler *sampler)
{
    const GPtrArray *cgroups = sampler->options->cgroups;
    for (unsigned i = 0; i < cgroups->len; i++) {
        struct stat directory;
        if (!stat(cgroups->pdata[i], &directory))
            sampler->skeleton->bss->shared.cgroup_ids[i] = directory.st_ino;
    }
}

void sampler_set_view(struct sampler *sampler, uint64_t process_key,
                      const struct process_view *view)
{
    /* A failure costs only further hand-overs. */
    bpf_map_update_elem(bpf_map__fd(sampler->skeleton->maps.views), &process_key, view, BPF_ANY);
}

void sampler_set_spill(struct sampler *sampler, uint64_t spill_key,
                       const struct view_mapping *mapping)
{
    bpf_map_update_elem(bpf_map__fd(sampler->skeleton->maps.spills), &spill_key, mapping, BPF_ANY);
}

void sampler_announce_every_exec(struct sampler *sampler, uint64_t executable_key)
{
    uint8_t yes = 1;
    bpf_map_update_elem(bpf_map__fd(sampler->skeleton->maps.executables), &executable_key, &yes,
                        BPF_ANY);
}

bool sampler_set_interpreter(struct sampler *sampler, uint64_t program_key,
                             const struct python_interpreter *interpreter)
{
    int map = bpf_map__fd(sampler->skeleton->maps.interpreters);
    return !(interpreter ? bpf_map_update_elem(map, &program_key, interpreter, BPF_ANY)
                         : bpf_map_delete_elem(map, &program_key));
}
