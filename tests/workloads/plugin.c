/* A library whose inner function is named by -DNAME. Two builds of it have the same layout. */
#include "workload.h"

#ifndef NAME
#define NAME inner
#endif

FRAME void NAME(double ms)
{
    burn(ms);
}

FRAME void run(double ms)
{
    NAME(ms);
}
