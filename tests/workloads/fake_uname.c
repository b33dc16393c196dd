/* Preloaded, it makes uname() report $KERNEL_RELEASE and $KERNEL_VERSION. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

int uname(struct utsname *name)
{
    *name = (struct utsname){.sysname = "Linux"};
    snprintf(name->release, sizeof name->release, "%s", getenv("KERNEL_RELEASE"));
    snprintf(name->version, sizeof name->version, "%s", getenv("KERNEL_VERSION"));
    return 0;
}
