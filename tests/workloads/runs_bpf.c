/* runs_bpf [NAME]: loads a BPF program that only loops, and runs it for ever. */
#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

int main(int argc, char **argv)
{
    const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV, .imm = 2000},
        {.code = BPF_ALU64 | BPF_SUB, .imm = 1},
        {.code = BPF_JMP | BPF_JNE, .off = -2},
        {.code = BPF_JMP | BPF_EXIT},
    };
    union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                           .insns = (uintptr_t)code,
                           .insn_cnt = sizeof code / sizeof *code,
                           .license = (uintptr_t)"",
                           .prog_name = "counting"};
    if (argc > 1)
        snprintf(load.prog_name, sizeof load.prog_name, "%s", argv[1]);
    long fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, offsetof(union bpf_attr, prog_ifindex));
    REQUIRE(fd >= 0);
    char packet[64] = {0};
    union bpf_attr run = {.test = {.prog_fd = (uint32_t)fd,
                                   .data_in = (uintptr_t)packet,
                                   .data_size_in = sizeof packet,
                                   .repeat = 1000}};
    for (;;)
        REQUIRE(
            !syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, offsetof(union bpf_attr, test.duration)));
}
