/* secretive WORD: loops for ever, with WORD all over its stack, even as its return address. */
#include <stdint.h>
#include <string.h>

#include "workload.h"

FRAME void covered_in(uint64_t word)
{
    volatile uint64_t words[512];
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = word;
    volatile uint64_t *frame_record = __builtin_frame_address(0);
    frame_record[1] = word;
    for (;;)
        count_to(1000000);
}

int main(int argc, char **argv)
{
    uint64_t word = 0;
    if (argc > 1)
        memcpy(&word, argv[1], strnlen(argv[1], sizeof word));
    covered_in(word);
    return 0;
}
