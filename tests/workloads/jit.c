/* jit: prints the address of a piece of anonymous code, and then runs it for ever. */
#include "anonymous_code.h"

FRAME void called_from_jit(void)
{
    burn(10);
}

int main(void)
{
    void (*code)(void (*)(void)) = map_code(NULL, call_argument, sizeof call_argument);
    printf("%lx\n", (uintptr_t)code);
    fflush(stdout);
    for (;;)
        code(called_from_jit);
}
