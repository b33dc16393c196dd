/* The kernel programs. on_tick takes a sample; the others serve it. */
#include "bpf/native.bpf.h"
#include "bpf/python.bpf.h"
#include "bpf/report.bpf.h"
#include "bpf/target.bpf.h"

/* The kernel offers its helpers for reading memory and stacks only under this licence. */
char licence[] SEC("license") = "GPL";

static __always_inline void describe_task(struct scratch *scratch, struct task_struct *task,
                                          struct task_struct *leader)
{
    struct sample_record *sample = &scratch->sample;
    uint64_t *comm = (uint64_t *)sample->comm;
    sample->process_key = hash_mix(process_identity(leader), BPF_CORE_READ(task, self_exec_id));
    sample->uid = (uint32_t)bpf_get_current_uid_gid();
    sample->cgroup_id = BPF_CORE_READ(leader, cgroups, dfl_cgrp, kn, id);
    read_comm(leader, comm);
    uint64_t hash = hash_mix(hash_mix(sample->process_key, sample->uid), comm[0]);
    hash = hash_mix(hash_mix(hash, comm[1]), sample->cgroup_id);
    if (settings.label_thread) {
        uint64_t *thread = (uint64_t *)sample->thread;
        sample->tid = (uint32_t)visible_id((uint64_t)task);
        read_comm(task, thread);
        hash = hash_mix(hash_mix(hash_mix(hash, sample->tid), thread[0]), thread[1]);
    }
    scratch->stack_hash = hash_mix(hash, sample->in_kernel);
}

__noinline int hash_kernel_stack(void)
{
    struct scratch *scratch = this_scratch();
    if (!scratch)
        return 0;
    FOR_BOUNDED (i, MAX_KERNEL_DEPTH, scratch->sample.kernel_depth)
        scratch->stack_hash = hash_mix(scratch->stack_hash, scratch->sample.words[i]);
    return 0;
}

static __always_inline void walk_kernel_stack(void *context, struct scratch *scratch)
{
    long bytes =
        bpf_get_stack(context, scratch->sample.words, MAX_KERNEL_DEPTH * sizeof(uint64_t), 0);
    if (bytes <= 0)
        return;
    scratch->word_count = (uint64_t)bytes / sizeof(uint64_t);
    scratch->sample.kernel_depth = (uint16_t)scratch->word_count;
    hash_kernel_stack();
}

/* Returns 0 if the task has no user stack to walk. That is so for kernel threads; for an exiting
 * task, whose stack another thread may have unmapped; and during exec, when registers and memory
 * may disagree. */
__noinline int begin_user_walk(void)
{
    struct scratch *scratch = this_scratch();
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    if (!scratch || !mm)
        return 0;
    if (scratch->sample.in_kernel &&
        (BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING) ||
         BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)))
        return 0;

    /* Whichever way a task enters the kernel, its user registers are saved at the same place. */
    struct arch_saved_registers saved;
    const char *kernel_stack = BPF_CORE_READ(task, stack);
    bpf_probe_read_kernel(&saved, sizeof saved, kernel_stack + shared.user_registers_offset);
    if (!arch_has_user_state(&saved))
        return 0; /* a worker that the kernel runs inside the process, such as vhost's */
    if (arch_is_32_bit(&saved)) {
        scratch->sample.state = WALK_FAILED;
        scratch->sample.failure = FAILURE_UNSUPPORTED_ABI;
        return 0;
    }
    arch_registers_from_saved(scratch->cursor.registers, &saved);
    unwind_begin(&scratch->cursor);
    scratch->sample.initial_sp = scratch->cursor.initial_sp = BPF_CORE_READ(mm, start_stack);
    scratch->program_key = program_key(BPF_CORE_READ(mm, start_code), BPF_CORE_READ(mm, end_code),
                                       scratch->sample.initial_sp);
    scratch->thread_pointer = arch_thread_pointer(task);
    scratch->checked_mappings = 0;
    scratch->mapping.size = 0;
    scratch->stack.size = 0;
    return 1;
}

SEC("perf_event")
int on_tick(void *context)
{
    if (!bpf_get_current_pid_tgid())
        return 0; /* idle */
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct task_struct *leader = BPF_CORE_READ(task, group_leader);
    uint32_t pid = current_pid(leader);
    uint32_t cpu_number = bpf_get_smp_processor_id();
    struct cpu_counts *cpu = map_entry(&counts, cpu_number);
    struct scratch *scratch = this_scratch();
    if (!pid || !cpu || !scratch)
        return 0;
    if (!current_is_target()) {
        cpu->missed_filter++;
        return 0;
    }

    __sync_fetch_and_add(&cpu->taken, 1);
    struct sample_record *sample = &scratch->sample;
    __builtin_memset(sample, 0, sizeof *sample);
    sample->header = (struct record_header){RECORD_SAMPLE, cpu_number};
    sample->pid = pid;
    sample->in_kernel = !arch_in_user_mode(context);
    scratch->word_count = 0;
    describe_task(scratch, task, leader);

    if (settings.kernel_stacks && sample->in_kernel)
        walk_kernel_stack(context, scratch);
    if (settings.user_stacks && begin_user_walk()) {
        walk_python_stack(scratch->program_key);
        walk_native_stack();
    }

    sample->time_ns = bpf_ktime_get_ns();
    if (!(sample_is_handover(sample) ? hand_over() : count_sample(scratch, cpu)))
        cpu->ring_full++;
    __sync_fetch_and_add(&cpu->finished, 1);
    return 0;
}

/* Attached for one system call at start, since 5.10 has no bpf_task_pt_regs(). */
SEC("raw_tp/sys_enter")
int find_user_registers(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    shared.user_registers_offset = context->args[0] - (uint64_t)BPF_CORE_READ(task, stack);
    return 0;
}

/* The programs that have been started, and whether each new run is to be announced. */
DEFINE_MAP(executables, BPF_MAP_TYPE_LRU_HASH, uint64_t, uint8_t, 0);

/* Side-band records wait for the next drain, by when a short job, its files and its cgroup may be
 * gone. So the first run of a program in a cgroup wakes the daemon, and so does every run of those
 * that it asks for. */
SEC("raw_tp/sched_process_exec")
int on_exec(void *context)
{
    (void)context;
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct inode *inode = BPF_CORE_READ(task, mm, exe_file, f_inode);
    uint64_t key = hash_mix(hash_mix(0, BPF_CORE_READ(inode, i_ino)),
                            (uint64_t)BPF_CORE_READ(inode, i_sb, s_dev) << 32 |
                                BPF_CORE_READ(inode, i_generation));
    uint64_t cgroup_id = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
    key = hash_mix(key, cgroup_id);
    const uint8_t *announce = bpf_map_lookup_elem(&executables, &key);
    if (announce && !*announce)
        return 0;
    struct exec_record record = {
        .header = {RECORD_EXEC, bpf_get_smp_processor_id()},
        .time_ns = bpf_ktime_get_ns(),
        .executable_key = key,
        .cgroup_id = cgroup_id,
        .pid = current_pid(task),
    };
    if (!record.pid || !current_is_target())
        return 0;
    uint8_t no = 0;
    if (!announce)
        bpf_map_update_elem(&executables, &key, &no, BPF_NOEXIST);
    bpf_ringbuf_output(&ring, &record, sizeof record, BPF_RB_FORCE_WAKEUP);
    return 0;
}
