/* stackid_floor PID HZ: the least that a profiler can do. Until it is killed, each tick of that
 * process's CPU time runs a BPF program that only calls bpf_get_stackid(). */
#include <bpf/bpf.h>
#include <glib.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include "bpf/clock.h"
#include "bpf/perf_event.h"

int main(int argc, char **argv)
{
    g_assert(argc == 3);
    int stacks = bpf_map_create(BPF_MAP_TYPE_STACK_TRACE, "stacks", sizeof(uint32_t),
                                PERF_MAX_STACK_DEPTH * sizeof(uint64_t), 16384, NULL);
    const struct bpf_insn code[] = {
        // NOLINTNEXTLINE(misc-redundant-expression): two of these names are 0
        {BPF_LD | BPF_DW | BPF_IMM, BPF_REG_2, BPF_PSEUDO_MAP_FD, .imm = stacks},
        {0},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, .imm = BPF_F_USER_STACK},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_stackid},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0},
        {BPF_JMP | BPF_EXIT},
    };
    int program =
        bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "floor", "GPL", code, G_N_ELEMENTS(code), NULL);
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof clock,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = SECOND_NS / g_ascii_strtoull(argv[2], NULL, 10),
    };
    int event =
        (int)syscall(SYS_perf_event_open, &clock, g_ascii_strtoll(argv[1], NULL, 10), -1, -1, 0);
    if (ioctl(event, PERF_EVENT_IOC_SET_BPF, program))
        g_error("cannot attach: %s", g_strerror(errno));
    return pause();
}
