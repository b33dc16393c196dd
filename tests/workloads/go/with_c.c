// go:build cgo

#include "../workload.h"

void calledBack(void);

FRAME void in_c(void)
{
    count_to(1000000);
    calledBack();
    __asm__ volatile(""); /* no tail call */
}
