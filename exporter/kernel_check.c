#include "exporter/kernel_check.h"

#include <stdint.h>
#include <sys/utsname.h>

#include "bpf/error.h"

#define VERSION(major, minor, patch) ((uint64_t)(major) << 40 | (uint64_t)(minor) << 20 | (patch))

/* Since 5.19, hardened usercopy takes the vmap lock to check a copy into a BPF map, and the tick
 * may have interrupted the lock's holder. The fix is in 6.4; 6.2 had ended by then. */
static const struct {
    uint64_t first, fixed;
} faulty[] = {{VERSION(5, 19, 0), VERSION(6, 1, 36)}, {VERSION(6, 2, 0), VERSION(6, 3, 10)}};

/* Debian's release is "6.1.0-50-amd64" whatever its patch level, which only the build's description
 * tells: "#1 SMP PREEMPT_DYNAMIC Debian 6.1.176-1 (2026-07-02)". */
static uint64_t upstream_version(const struct utsname *kernel)
{
    char *at = NULL;
    uint64_t major = g_ascii_strtoull(kernel->release, &at, 10);
    uint64_t minor = *at == '.' ? g_ascii_strtoull(at + 1, &at, 10) : 0;
    uint64_t patch = *at == '.' ? g_ascii_strtoull(at + 1, &at, 10) : 0;

    g_autofree char *series = g_strdup_printf("%u.%u.", (unsigned)major, (unsigned)minor);
    const char *vendor = strstr(kernel->version, " Debian ");
    const char *described = vendor ? strstr(vendor, series) : NULL;
    if (described)
        patch = g_ascii_strtoull(described + strlen(series), NULL, 10);
    return VERSION(major, minor, patch);
}

bool kernel_check_usercopy_fix(GError **error)
{
    struct utsname kernel;
    uname(&kernel);
    uint64_t version = upstream_version(&kernel);
    for (size_t i = 0; i < G_N_ELEMENTS(faulty); i++)
        if (version >= faulty[i].first && version < faulty[i].fixed)
            return FAIL(error,
                        "Linux %s can deadlock when BPF reads user memory: it lacks commit "
                        "d319f344561d (\"mm: Fix copy_from_user_nofault()\"), which is in 6.1.36, "
                        "6.3.10 and 6.4. Upgrade it, or if its vendor has added that commit, give "
                        "--kernel.assume-usercopy-fix",
                        kernel.release);
    return true;
}
