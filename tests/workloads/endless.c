/* main calls a function that has a frame, and loops for ever. */
#include "workload.h"

FRAME void endless(void)
{
    for (volatile char room[1000] = {0};;)
        room[0]++;
}

int main(void)
{
    endless();
}
