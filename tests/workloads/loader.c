/* loader MS FIRST SECOND: loads, runs and unloads the two libraries in turn, for ever. */
#include <dlfcn.h>

#include "workload.h"

INLINE void use(const char *path, double ms)
{
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    ((void (*)(double))dlsym(library, "run"))(ms);
    dlclose(library);
}

FRAME void uses_first(const char *path, double ms)
{
    use(path, ms);
}

FRAME void uses_second(const char *path, double ms)
{
    use(path, ms);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    for (;;) {
        uses_first(argv[2], duration_ms(argc, argv, 1));
        uses_second(argv[3], duration_ms(argc, argv, 1));
    }
}
