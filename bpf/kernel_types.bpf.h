/* The few kernel fields that the programs read. CO-RE finds them in the running kernel. */
#pragma once

#include <linux/bpf.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_EXITING 0x00000004
#define PF_IO_WORKER 0x00000010
#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct super_block {
    uint32_t s_dev;
};

struct inode {
    struct super_block *i_sb;
    unsigned long i_ino;
    uint32_t i_generation;
};

struct file {
    struct inode *f_inode;
};

struct mm_struct {
    unsigned long start_code, end_code, start_stack;
    struct file *exe_file;
};

struct kernfs_node {
    uint64_t id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value;
    } uw; /* arm64 */
};

struct signal_struct {
    int nr_threads;
};

struct task_struct {
    void *stack;
    unsigned int flags;
    unsigned int in_execve : 1;
    struct mm_struct *mm;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    uint64_t start_time;
    uint64_t self_exec_id;
    char comm[16];
    unsigned long sas_ss_sp, sas_ss_size;
    struct signal_struct *signal;
    struct css_set *cgroups;
    struct thread_struct thread;
};

#pragma clang attribute pop
