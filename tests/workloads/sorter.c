/* Sorts 8 MiB by merging, for ever: about twenty frames, and caches that hold nothing else. */
#include "workload.h"

enum { COUNT = 1 << 20 };

static unsigned long numbers[COUNT], spare[COUNT];

FRAME static void merge(long begin, long middle, long end)
{
    for (long out = begin, left = begin, right = middle; out < end; out++)
        spare[out] = right == end || (left < middle && numbers[left] < numbers[right])
                         ? numbers[left++]
                         : numbers[right++];
    for (long i = begin; i < end; i++)
        numbers[i] = spare[i];
}

FRAME static void sort(long begin, long end)
{
    if (end - begin < 2)
        return;
    long middle = (begin + end) / 2;
    sort(begin, middle);
    sort(middle, end);
    merge(begin, middle, end);
}

int main(void)
{
    for (unsigned long seed = 0;; sort(0, COUNT))
        for (long i = 0; i < COUNT; i++)
            numbers[i] = seed = seed * 6364136223846793005UL + 1442695040888963407UL;
}
