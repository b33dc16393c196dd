/* What the path of a cgroup tells of the processes in it, by the habits of systemd, Docker,
 * containerd, CRI-O, Podman and the kubelet. It does no I/O. */
#pragma once

#include <stdbool.h>

#define CONTAINER_ID_LENGTH 64

/* Its strings are NULL where the path does not tell. */
struct cgroup_facts {
    char *unit;    /* the innermost service or scope */
    char *service; /* the innermost service, without its instance */
    char *container_id;
    char *pod_uid; /* with dashes, as Kubernetes shows it */
    bool is_login; /* it is in a user's slice */
};

void cgroup_facts_clear(struct cgroup_facts *facts);

/* `facts` must be all zeroes. `list` is the text of /proc/PID/cgroup, which has a path for each
 * hierarchy of version 1 and one for version 2. `unified_path`, unless NULL, replaces that one. */
void cgroup_facts_read(struct cgroup_facts *facts, const char *list, const char *unified_path);
