/* Code that is in no file. */
#pragma once

#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096UL

#ifdef __aarch64__
/* stp x29, x30, [sp, #-48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #48; ret */
static const uint32_t call_argument[] = {0xa9bd7bfd, 0x910003fd, 0xd63f0000, 0xa8c37bfd,
                                         0xd65f03c0};
#else
/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const uint8_t call_argument[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif

static inline void *map_code(void *at, const void *code, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
    void *page = mmap(at, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    REQUIRE(page != MAP_FAILED);
    memcpy(page, code, size);
    __builtin___clear_cache(page, (char *)page + size);
    return page;
}
