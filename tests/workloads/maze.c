/* maze DEPTH [MS]: hardly two of its samples have the same stack. */
#include "workload.h"

static void (*turns[4])(int depth, unsigned long seed);

#define TURN(name)                                                                                 \
    FRAME void name(int depth, unsigned long seed)                                                 \
    {                                                                                              \
        seed = seed * 6364136223846793005UL + 1442695040888963407UL;                               \
        if (depth)                                                                                 \
            turns[seed >> 62](depth - 1, seed);                                                    \
        else                                                                                       \
            count_to(200000);                                                                      \
    }

TURN(north)
TURN(east)
TURN(south)
TURN(west)

int main(int argc, char **argv)
{
    turns[0] = north;
    turns[1] = east;
    turns[2] = south;
    turns[3] = west;
    REQUIRE(argc > 1);
    int depth = (int)strtol(argv[1], NULL, 10);
    for (unsigned long seed = 0; thread_cpu_ms() < duration_ms(argc, argv, 2); seed++)
        north(depth, seed);
    return 0;
}
