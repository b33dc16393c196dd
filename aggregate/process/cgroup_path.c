#include "aggregate/process/cgroup_path.h"

#include <glib.h>

#define HEX_DIGITS "0123456789abcdef"

void cgroup_facts_clear(struct cgroup_facts *facts)
{
    g_free(facts->unit);
    g_free(facts->service);
    g_free(facts->container_id);
    g_free(facts->pod_uid);
    *facts = (struct cgroup_facts){0};
}

/* "ID", "docker-ID.scope", "crio-ID", or containerd's "pod.slice:cri-containerd:ID". The monitor
 * that CRI-O and Podman run beside a container, "crio-conmon-ID.scope", is not in it. */
static char *container_id_in(const char *name)
{
    size_t end = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);
    if (end < CONTAINER_ID_LENGTH || strstr(name, "conmon"))
        return NULL;
    const char *id = name + end - CONTAINER_ID_LENGTH;
    bool is_set_off = id == name || id[-1] == '-' || id[-1] == ':';
    return is_set_off && strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH
               ? g_strndup(id, CONTAINER_ID_LENGTH)
               : NULL;
}

/* "podUID", or "kubepods-burstable-podUID.slice" with underscores. A static pod's is a bare hash.
 */
static char *pod_uid_in(const char *name)
{
    const char *prefix = g_str_has_prefix(name, "pod") ? name : strstr(name, "-pod");
    const char *uid = prefix ? strchr(prefix, 'd') + 1 : "";
    size_t length = strspn(uid, HEX_DIGITS "-_");
    if ((length != 32 && length != 36) || (uid[length] && uid[length] != '.'))
        return NULL;
    return g_strdelimit(g_strndup(uid, length), "_", '-');
}

/* A user's manager, user@1000.service, is no service: its own units are. */
static void read_unit(struct cgroup_facts *facts, const char *name)
{
    name += *name == '_'; /* systemd's escape for names such as cpu.service */
    bool is_service = g_str_has_suffix(name, ".service");
    if (!facts->unit && (is_service || g_str_has_suffix(name, ".scope")))
        facts->unit = g_strdup(name);
    if (g_str_has_prefix(name, "user@") ||
        (g_str_has_prefix(name, "user-") && g_str_has_suffix(name, ".slice")))
        facts->is_login = true;
    else if (is_service && !facts->service)
        facts->service =
            g_strndup(name, MIN(strcspn(name, "@"), strlen(name) - strlen(".service")));
}

static void read_path(struct cgroup_facts *facts, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (size_t i = g_strv_length(names); i-- > 0;) {
        read_unit(facts, names[i]);
        if (!facts->container_id)
            facts->container_id = container_id_in(names[i]);
        if (!facts->pod_uid)
            facts->pod_uid = pod_uid_in(names[i]);
    }
}

/* Each line is "NUMBER:CONTROLLERS:PATH". systemd tracks units in the unified hierarchy or in its
 * named one; in a controller's hierarchy a process may be further up than its unit. */
void cgroup_facts_read(struct cgroup_facts *facts, const char *list, const char *unified_path)
{
    static const char *const preferred[] = {"", "name=systemd", NULL};
    g_auto(GStrv) lines = g_strsplit(list, "\n", -1);
    read_path(facts, unified_path ? unified_path : "");
    for (size_t i = 0; i < G_N_ELEMENTS(preferred); i++) {
        for (char **line = lines; *line; line++) {
            g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
            if (g_strv_length(fields) == 3 && (*fields[1] || !unified_path) &&
                (!preferred[i] || g_str_equal(fields[1], preferred[i])))
                read_path(facts, fields[2]);
        }
    }
}
