/* odd_frames CALLER FUNCTION: runs a function of odd_frames.S, or anonymous code, in a thread whose
 * stack has an unreadable page just above the frame. Link with -rdynamic. */
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "anonymous_code.h"

typedef void function_fn(void *unreadable);
typedef void caller_fn(void *unreadable, function_fn *function);

static caller_fn *caller;
static function_fn *function;

FRAME void pc_not_covered(void *unreadable)
{
    static const uint8_t clear_fp_and_spin[] = {0x31, 0xed, 0xeb, 0xfe};
    ((function_fn *)map_code(NULL, clear_fp_and_spin, sizeof clear_fp_and_spin))(unreadable);
}

FRAME void called_from_jit(void)
{
    burn(100);
}

FRAME void runs_jit(void *unreadable)
{
    (void)unreadable;
    for (function_fn *code = map_code(NULL, call_argument, sizeof call_argument);;)
        code((void *)called_from_jit);
}

/* Puts a file where the kernel's view has anonymous code, which nothing lets BPF notice. */
FRAME void mapping_changed(void *unreadable)
{
    (void)unreadable;
    int fd = memfd_create("code", 0);
    REQUIRE(write(fd, call_argument, sizeof call_argument) > 0);
    for (function_fn *code = NULL;;) {
        code = map_code((void *)code, call_argument, sizeof call_argument);
        code((void *)called_from_jit);
        REQUIRE(mmap((void *)code, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED);
        code((void *)called_from_jit);
    }
}

FRAME void *thread_main(void *unused)
{
    char *room = alloca(2 * PAGE);
    char *page = room + (-(uintptr_t)room & (PAGE - 1));
    size_t below = (size_t)(page - room);
    REQUIRE(!mprotect(page, PAGE, PROT_NONE));
    /* The callee's frame must end up within half a page of it. */
    __asm__ volatile("add %0, %%rsp" : : "r"(below & ~15UL));
    caller(page, function);
    return unused;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    caller = (caller_fn *)dlsym(RTLD_DEFAULT, argv[1]);
    function = (function_fn *)dlsym(RTLD_DEFAULT, argv[2]);
    REQUIRE(caller && function);
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, thread_main, NULL));
    return pthread_join(thread, NULL);
}
