/* Code that is in no file. */
#pragma once

#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096UL

/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const uint8_t call_argument[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};

static inline void *map_code(void *at, const void *code, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
    void *page = mmap(at, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    REQUIRE(page != MAP_FAILED);
    return memcpy(page, code, size);
}
