/* many_places libraries|touching|apart COUNT: runs code in that many mappings in turn, for ever:
 * ./0.so and so on, or anonymous pages with one page or many between them. */
#include <dlfcn.h>

#include "anonymous_code.h"

enum { MAX_PLACES = 1000 };

FRAME void called_from_jit(void)
{
    count_to(300000);
}

static void *load(long number)
{
    char path[32];
    snprintf(path, sizeof path, "./%ld.so", number);
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library);
    return dlsym(library, "run");
}

int main(int argc, char **argv)
{
    static void *places[MAX_PLACES];
    REQUIRE(argc == 3);
    long count = strtol(argv[2], NULL, 10);
    int has_files = !strcmp(argv[1], "libraries");
    size_t stride = PAGE * (strcmp(argv[1], "touching") ? 16 : 2);
    char *room = mmap(NULL, MAX_PLACES * stride, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(room != MAP_FAILED && count > 0 && count <= MAX_PLACES);
    for (long i = 0; i < count; i++)
        places[i] =
            has_files ? load(i) : map_code(room + i * stride, call_argument, sizeof call_argument);
    for (long i = 0;; i = (i + 1) % count) {
        if (has_files)
            ((void (*)(double))places[i])(0.3);
        else
            ((void (*)(void (*)(void)))places[i])(called_from_jit);
    }
}
