/* Ways to make the Python walk fail, for ctypes.PyDLL. */
#include <pthread.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../workload.h"

/* Damages the interpreter for a while. It must hold the GIL, so that only the profiler sees. */
FRAME void with_word(uint64_t *address, uint64_t value, int ms)
{
    uint64_t original = *(volatile uint64_t *)address;
    *(volatile uint64_t *)address = value;
    burn(ms);
    *(volatile uint64_t *)address = original;
}

FRAME void without_thread_pointer(void)
{
    enum { ARCH_SET_FS = 0x1002 };
    pthread_t self = pthread_self();
    syscall(SYS_arch_prctl, ARCH_SET_FS, 0);
    count_to(300000000);
    syscall(SYS_arch_prctl, ARCH_SET_FS, self);
}

FRAME void *native_thread(void *unused)
{
    burn(100);
    return unused;
}

FRAME void in_native_thread(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, native_thread, NULL));
    pthread_join(thread, NULL);
}
