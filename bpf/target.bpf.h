/* Which tasks are sampled: those in the daemon's PID namespace that pass the --target flags. */
#pragma once

#include "bpf/state.bpf.h"

#define MAX_PID_LEVELS 33
#define MAX_ANCESTORS 64

/* Processes forked under a --target.pid: they stay targets when they are orphaned. */
DEFINE_MAP(descendants, BPF_MAP_TYPE_LRU_HASH, uint64_t, uint8_t, 0);

/* A task's ID as the daemon sees it, or 0. bpf_get_ns_current_pid_tgid() would not do: it refuses
 * tasks of nested namespaces. */
__noinline int visible_id(uint64_t task_address)
{
    struct pid *pid = BPF_CORE_READ((struct task_struct *)task_address, thread_pid);
    uint32_t level = BPF_CORE_READ(pid, level);
    const char *numbers = (const char *)pid + bpf_core_field_offset(struct pid, numbers);
    FOR_BOUNDED (i, MAX_PID_LEVELS, level + 1) {
        struct upid *number =
            (struct upid *)(numbers + (level - i) * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace_inode)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline uint32_t current_pid(struct task_struct *leader)
{
    enum { INITIAL_NAMESPACE_INODE = 0xeffffffc };
    return settings.pid_namespace_inode == INITIAL_NAMESPACE_INODE
               ? (uint32_t)(bpf_get_current_pid_tgid() >> 32)
               : (uint32_t)visible_id((uint64_t)leader);
}

/* Unlike a PID, this is never reused. */
static __always_inline uint64_t process_identity(struct task_struct *leader)
{
    return hash_mix(hash_mix(0, BPF_CORE_READ(leader, start_time)),
                    (uint32_t)BPF_CORE_READ(leader, tgid));
}

__noinline int is_listed_process(uint64_t leader_address)
{
    struct task_struct *leader = (struct task_struct *)leader_address;
    uint64_t identity = process_identity(leader);
    if (bpf_map_lookup_elem(&descendants, &identity))
        return 1;
    if (BPF_CORE_READ(leader, start_time) > settings.started_ns)
        return 0;
    uint32_t pid = (uint32_t)visible_id(leader_address);
    FOR_BOUNDED (i, MAX_TARGETS, settings.pid_count)
        if (settings.pids[i] == pid)
            return 1;
    return 0;
}

static __always_inline bool under_listed_process(struct task_struct *leader)
{
#pragma nounroll
    for (int i = 0; i < MAX_ANCESTORS && BPF_CORE_READ(leader, tgid); i++) {
        if (is_listed_process((uint64_t)leader))
            return true;
        leader = BPF_CORE_READ(leader, real_parent, group_leader);
    }
    return false;
}

__noinline int is_listed_cgroup(uint64_t id)
{
    FOR_BOUNDED (i, MAX_TARGETS, settings.cgroup_count)
        if (shared.cgroup_ids[i] == id)
            return 1;
    return 0;
}

static __always_inline bool under_listed_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
#pragma nounroll
    for (int i = 0; i < MAX_ANCESTORS && cgroup; i++) {
        if (is_listed_cgroup(BPF_CORE_READ(cgroup, kn, id)))
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

static __always_inline void read_comm(struct task_struct *task, uint64_t *comm)
{
    comm[0] = comm[1] = 0;
    bpf_core_read_str(comm, COMM_BYTES, &task->comm);
}

static __always_inline bool has_listed_comm(struct task_struct *leader)
{
    uint64_t comm[COMM_BYTES / 8];
    read_comm(leader, comm);
    FOR_BOUNDED (i, MAX_TARGETS, settings.comm_count)
        if (!((settings.comms[i][0] ^ comm[0]) | (settings.comms[i][1] ^ comm[1])))
            return true;
    return false;
}

__noinline int current_is_target(void)
{
    if (!settings.pid_count && !settings.cgroup_count && !settings.comm_count)
        return 1;
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    return (settings.comm_count && has_listed_comm(leader)) ||
           (settings.cgroup_count && under_listed_cgroup(task)) ||
           (settings.pid_count && under_listed_process(leader));
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *parent = (struct task_struct *)context->args[0];
    struct task_struct *child = (struct task_struct *)context->args[1];
    if (BPF_CORE_READ(child, group_leader) != child ||
        !under_listed_process(BPF_CORE_READ(parent, group_leader)))
        return 0;
    uint64_t identity = process_identity(child);
    uint8_t present = 1;
    bpf_map_update_elem(&descendants, &identity, &present, BPF_ANY);
    return 0;
}
