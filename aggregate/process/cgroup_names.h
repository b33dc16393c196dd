/* What a cgroup ID and a container ID stand for, remembered for a while, since a short job's cgroup
 * can be gone before its samples are handled. Workers only. */
#pragma once

#include <stdint.h>

#include "aggregate/process/cgroup_path.h"

struct cgroup_names;

struct cgroup_names *cgroup_names_new(void);
void cgroup_names_free(struct cgroup_names *names);

/* The path of a cgroup of the unified hierarchy, or NULL. The caller frees it. Reads. */
char *cgroup_names_path(struct cgroup_names *names, uint64_t id);

/* The caller frees them; each may be NULL. */
struct pod_names {
    char *namespace, *pod, *container;
};

/* From the names of the kubelet's log files. It makes those a moment after the container. Reads. */
struct pod_names cgroup_names_pod(struct cgroup_names *names, const struct cgroup_facts *facts);

/* Forgets what has not been asked for lately. */
void cgroup_names_sweep(struct cgroup_names *names);
