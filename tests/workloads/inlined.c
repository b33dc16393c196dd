/* inlined [MS]: main calls outer, into which middle and innermost are inlined. */
#include "workload.h"

INLINE void innermost(void)
{
    for (long i = 0; i < 500000; i++) /* the loop */
        __asm__ volatile("" : "+r"(i));
}

INLINE void middle(void)
{
    innermost(); /* the inner call */
}

static FRAME void outer(double ms)
{
    while (thread_cpu_ms() < ms)
        middle(); /* the outer call */
}

int main(int argc, char **argv)
{
    outer(duration_ms(argc, argv, 1)); /* the real call */
    return 0;
}
