#include "aggregate/debug_info/child/fetch.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <glib.h>

#define FUNCTION(library, name) ((__typeof__(&(name)))dlsym(library, #name))

/* The library brings an HTTP client and TLS with it, so it is loaded only by those who fetch. */
int fetch_debug_file(const char *build_id_hex)
{
    if (!g_getenv(DEBUGINFOD_URLS_ENV_VAR))
        return -1;
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    if (!library) {
        g_printerr("--symbols.debuginfod needs libdebuginfod: %s\n", dlerror());
        return -1;
    }
    debuginfod_client *client = FUNCTION(library, debuginfod_begin)();
    if (!client)
        return -1;
    int fd = FUNCTION(library, debuginfod_find_debuginfo)(
        client, (const unsigned char *)build_id_hex, 0, NULL);
    FUNCTION(library, debuginfod_end)(client);
    return MAX(fd, -1);
}
