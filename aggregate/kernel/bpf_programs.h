/* The code of loaded BPF programs. kallsyms lists it without sizes, among seccomp filters that it
 * does not list at all, so the programs themselves are asked. One thread at a time. */
#pragma once

#include <stdint.h>

struct bpf_programs;

struct bpf_programs *bpf_programs_new(void);
void bpf_programs_free(struct bpf_programs *programs);

/* The name of the program at `address`, which the caller frees, or NULL. */
char *bpf_programs_find(struct bpf_programs *programs, uint64_t address);
