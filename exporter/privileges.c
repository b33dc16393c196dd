#include "exporter/privileges.h"

#include <sched.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "bpf/error.h"
#include "bpf/perf_event.h"

#define BIT(capability) ((uint64_t)1 << (capability))

enum need {
    ALWAYS,
    FOR_KERNEL_STACKS,
    WHERE_PERF_IS_RESTRICTED,
    AT_START_AS_ROOT,
    IF_GRANTED,
};

static const struct privilege {
    const char *name;
    cap_value_t capability;
    cap_value_t wider; /* will do instead; older container runtimes know no other */
    enum need need;
    const char *purpose;
} privileges[] = {
#define PRIVILEGE(capability, ...) {#capability, capability, __VA_ARGS__}
    PRIVILEGE(CAP_BPF, CAP_SYS_ADMIN, ALWAYS, "to load BPF programs"),
    PRIVILEGE(CAP_PERFMON, CAP_SYS_ADMIN, ALWAYS, "to sample every CPU"),
    PRIVILEGE(CAP_SYS_PTRACE, CAP_SYS_PTRACE, ALWAYS, "to read other processes' mappings"),
    PRIVILEGE(CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE, ALWAYS, "to read other users' programs"),
    PRIVILEGE(CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN, ALWAYS, "to read deleted programs"),
    PRIVILEGE(CAP_SYSLOG, CAP_SYSLOG, FOR_KERNEL_STACKS,
              "to name kernel frames, unless --sample.stacks=user"),
    PRIVILEGE(CAP_SYS_ADMIN, CAP_SYS_ADMIN, WHERE_PERF_IS_RESTRICTED,
              "to open perf events, unless kernel.perf_event_paranoid is 2 or less"),
    PRIVILEGE(CAP_SETUID, CAP_SETUID, AT_START_AS_ROOT, "to read debug information as nobody"),
    PRIVILEGE(CAP_SETGID, CAP_SETGID, AT_START_AS_ROOT, "to read debug information as nobody"),
    PRIVILEGE(CAP_IPC_LOCK, CAP_IPC_LOCK, IF_GRANTED, "to map perf buffers past the limit"),
#undef PRIVILEGE
};

void privileges_confine(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* this one survives exec */
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static uint64_t permitted_capabilities(void)
{
    cap_t state = cap_get_proc();
    uint64_t permitted = 0;
    cap_flag_value_t value = CAP_CLEAR;
    for (cap_value_t i = 0; i < 64 && !cap_get_flag(state, i, CAP_PERMITTED, &value); i++)
        permitted |= value == CAP_SET ? BIT(i) : 0;
    cap_free(state);
    return permitted;
}

/* The inheritable set becomes empty, and with it the ambient one. */
static bool set_capabilities(uint64_t permitted, uint64_t effective, GError **error)
{
    cap_t state = cap_init();
    for (cap_value_t i = 0; i < 64; i++) {
        cap_set_flag(state, CAP_PERMITTED, 1, &i, permitted & BIT(i) ? CAP_SET : CAP_CLEAR);
        cap_set_flag(state, CAP_EFFECTIVE, 1, &i, effective & BIT(i) ? CAP_SET : CAP_CLEAR);
    }
    bool is_set =
        !cap_set_proc(state) || FAIL(error, "cannot set capabilities: %s", g_strerror(errno));
    cap_free(state);
    return is_set;
}

/* Debian's kernels add a level of kernel.perf_event_paranoid, their default, at which CAP_PERFMON
 * is not enough. Other vendors give that level other meanings, so we try. */
static bool perf_is_restricted(uint64_t held)
{
    if (!(held & BIT(CAP_PERFMON)) || !set_capabilities(held, held & ~BIT(CAP_SYS_ADMIN), NULL))
        return false;
    struct perf_event_attr attributes = {.config = PERF_COUNT_SW_DUMMY, .disabled = 1};
    int fd = perf_event_open_cpu(&attributes, (unsigned)sched_getcpu());
    if (fd >= 0)
        close(fd);
    set_capabilities(held, held, NULL);
    return fd == -EACCES;
}

static bool is_needed(enum need need, const struct sampler_options *options, uint64_t held,
                      bool is_attached)
{
    switch (need) {
    case FOR_KERNEL_STACKS:
        return options->kernel_stacks;
    case WHERE_PERF_IS_RESTRICTED: /* also later, for a CPU that comes online */
        return perf_is_restricted(held);
    case AT_START_AS_ROOT:
        return !is_attached && geteuid() == 0;
    case IF_GRANTED:
        return is_attached;
    default:
        return true;
    }
}

/* The capability that serves the privilege, or 0. */
static uint64_t narrowest_held(const struct privilege *privilege, uint64_t held)
{
    return held & BIT(held & BIT(privilege->capability) ? privilege->capability : privilege->wider);
}

bool privileges_check(const struct sampler_options *options, GError **error)
{
    uint64_t held = permitted_capabilities();
    g_autoptr(GString) missing = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(privileges); i++)
        if (!narrowest_held(&privileges[i], held) &&
            is_needed(privileges[i].need, options, held, false))
            g_string_append_printf(missing, "%s%s (%s)", missing->len ? ", " : "",
                                   privileges[i].name, privileges[i].purpose);
    if (missing->len)
        return FAIL(error,
                    "missing %s. Run as root, or grant that with systemd's AmbientCapabilities= "
                    "or the container's capabilities",
                    missing->str);
    return set_capabilities(held, held, error);
}

bool privileges_drop(const struct sampler_options *options, GError **error)
{
    uint64_t held = permitted_capabilities();
    uint64_t kept = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(privileges); i++)
        if (is_needed(privileges[i].need, options, held, true))
            kept |= narrowest_held(&privileges[i], held);
    for (cap_value_t i = 0; held & BIT(CAP_SETPCAP) && i < cap_max_bits(); i++)
        if (!(kept & BIT(i)))
            cap_drop_bound(i);
    return set_capabilities(kept, kept, error);
}
