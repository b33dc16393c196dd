/* embedder LIBRARY SECONDS SCRIPT: waits, and only then loads CPython and runs the script's text.
 */
#include <dlfcn.h>
#include <unistd.h>

#include "../workload.h"

FRAME void run_python(const char *path, const char *script)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    REQUIRE(library);
    ((void (*)(void))dlsym(library, "Py_Initialize"))();
    ((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(script);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    sleep((unsigned)strtoul(argv[2], NULL, 10));
    run_python(argv[1], argv[3]);
    return 0;
}
