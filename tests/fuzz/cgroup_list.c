/* The input is the text of /proc/PID/cgroup, and perhaps a NUL and a unified path. */
#include <glib.h>

#include "aggregate/process/cgroup_path.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct cursor input)
{
    g_autofree char *list = fuzz_text(&input);
    g_autofree char *unified_path = cursor_left(&input) ? fuzz_text(&input) : NULL;
    struct cgroup_facts facts = {0};
    cgroup_facts_read(&facts, list, unified_path);
    g_assert(!facts.container_id || strlen(facts.container_id) == CONTAINER_ID_LENGTH);
    g_assert(!facts.pod_uid || !strchr(facts.pod_uid, '_'));
    g_assert(!facts.service || (facts.unit && !strpbrk(facts.service, "@/")));
    bool tells_something = facts.unit || facts.container_id;
    cgroup_facts_clear(&facts);
    return tells_something;
}
