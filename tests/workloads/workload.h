/* What the test programs share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A function that keeps its name and its frame. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

#define INLINE static inline __attribute__((always_inline))

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

INLINE double thread_cpu_ms(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

INLINE void count_to(long limit)
{
    for (long i = 0; i < limit; i++)
        __asm__ volatile("" : "+r"(i));
}

/* Uses this much CPU time, nearly all of it in the caller's own code. */
INLINE void burn(double ms)
{
    for (double until = thread_cpu_ms() + ms; thread_cpu_ms() < until;)
        count_to(500000);
}

/* The milliseconds that an argument asks for; without it, as good as for ever. */
INLINE double duration_ms(int argc, char **argv, int index)
{
    return index < argc ? strtod(argv[index], NULL) : 1e9;
}
