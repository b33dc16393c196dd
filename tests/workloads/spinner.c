/* spinner [MS]: main calls a, a calls b, and b loops. */
#include "workload.h"

FRAME void b(double ms)
{
    burn(ms);
}

FRAME void a(double ms)
{
    b(ms);
}

int main(int argc, char **argv)
{
    a(duration_ms(argc, argv, 1));
    return 0;
}
