/* shapes NAME [MS]: runs leaf(), or something like it, under a stack of the shape that is named. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "workload.h"

static double ms;

FRAME void leaf(void)
{
    burn(ms);
}

FRAME void seventy(void)
{
    count_to(700000);
}

FRAME void thirty(void)
{
    count_to(300000);
}

FRAME void split(void)
{
    while (thread_cpu_ms() < ms) {
        seventy();
        thirty();
    }
}

FRAME void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf();
}

#define DEEP(depth)                                                                                \
    FRAME void depth_##depth(void)                                                                 \
    {                                                                                              \
        recurse(depth);                                                                            \
    }
DEEP(300)
DEEP(900)
DEEP(5000)

/* The middle of the array is never touched, so it cannot be read. */
#define WIDE(name, bytes, callee)                                                                  \
    FRAME void name(void)                                                                          \
    {                                                                                              \
        char array[bytes];                                                                         \
        __asm__ volatile("" : : "r"(array));                                                       \
        callee();                                                                                  \
    }
WIDE(wide_frame, 128 << 10, leaf)
WIDE(huge_frame, 1 << 20, leaf)
WIDE(two_huge_frames, 1 << 20, huge_frame)

FRAME void with_alloca(void)
{
    __asm__ volatile("" : : "r"(alloca(100 + (size_t)getpid() % 100)));
    leaf();
}

/* gcc finds this frame through a pointer that it stores in it. */
FRAME void realigned(void)
{
    _Alignas(64) char aligned[64];
    __asm__ volatile("" : : "r"(aligned), "r"(alloca((size_t)getpid() % 100)));
    leaf();
}

FRAME void handler(int number)
{
    (void)number;
    leaf();
    _exit(0);
}

FRAME void interrupted(void)
{
    alarm(0);
    ualarm(2000, 0);
    count_to(1L << 60);
}

FRAME void in_signal(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    interrupted();
}

FRAME void on_signal_stack(void)
{
    static char stack[1 << 16];
    REQUIRE(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
    in_signal();
}

FRAME void *thread_main(void *unused)
{
    leaf();
    return unused;
}

FRAME void in_thread(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, thread_main, NULL));
    pthread_setname_np(thread, "helper");
    pthread_join(thread, NULL);
}

FRAME void *late_thread_main(void *unused)
{
    sleep(4);
    return thread_main(unused);
}

FRAME void after_main_exits(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, late_thread_main, NULL));
    pthread_exit(NULL);
}

FRAME void in_child(void)
{
    if (fork())
        wait(NULL);
    else
        leaf();
}

FRAME void in_vdso(void)
{
    struct timespec now;
    while (thread_cpu_ms() < ms)
        for (int i = 0; i < 50000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void through_plt(void)
{
    const char *volatile text = "";
    while (thread_cpu_ms() < ms)
        for (int i = 0; i < 50000; i++)
            __asm__ volatile("" : : "r"(strlen(text)));
}

/* Hardly any tick lands in a stub by itself, so this one is made to jump to its own start. */
FRAME void in_plt(void)
{
#ifdef __aarch64__
    uint32_t *stub = NULL; /* adrp x16, page; ldr x17, [x16, offset] */
    __asm__("adr %0, 1f; b 2f; 1: b getppid; 2:" : "=r"(stub));
    stub += (int32_t)(*stub << 6) >> 6;
    stub += *stub == 0xd503245f; /* bti c */
    uintptr_t pages = (stub[0] >> 5 & 0x7ffff) << 2 | (stub[0] >> 29 & 3);
    void **slot = (void **)((((uintptr_t)stub >> 12) + pages) << 12) + (stub[1] >> 10 & 0xfff);
#else
    char *stub = NULL;
    __asm__("lea getppid@PLT(%%rip), %0" : "=r"(stub));
    char *jump = memmem(stub, 8, "\xff\x25", 2);
    REQUIRE(jump);
    int32_t distance = 0;
    memcpy(&distance, jump + 2, sizeof distance);
    char **slot = (char **)(jump + 6 + distance);
#endif
    REQUIRE(!mprotect((void *)((uintptr_t)slot & ~4095UL), 4096, PROT_READ | PROT_WRITE));
    *slot = stub;
    ((void (*)(void))stub)();
}

FRAME int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

FRAME void in_libc(void)
{
    static char texts[500][32];
    while (thread_cpu_ms() < ms) {
        for (int i = 0; i < 500; i++) {
            snprintf(texts[i], sizeof texts[i], "%g", 1.0 / (i + 1));
            char *copy = strdup(texts[i]);
            __asm__ volatile("" : : "r"(copy), "r"(strtod(copy, NULL) > 0));
            free(copy);
        }
        qsort(texts, 500, sizeof *texts, compare);
    }
}

FRAME void in_kernel(void)
{
    static char buffer[1 << 16];
    int fd = open("/dev/urandom", O_RDONLY);
    REQUIRE(fd >= 0);
    while (thread_cpu_ms() < ms)
        REQUIRE(read(fd, buffer, sizeof buffer) > 0);
}

FRAME void starting_processes(void)
{
    while (thread_cpu_ms() < ms) {
        if (!vfork()) /* NOLINT: its odd rules are the point */
            _exit(0);
        wait(NULL);
    }
}

FRAME void *do_nothing(void *unused)
{
    return unused;
}

FRAME void starting_threads(void)
{
    for (pthread_t thread; thread_cpu_ms() < ms; pthread_join(thread, NULL))
        REQUIRE(!pthread_create(&thread, NULL, do_nothing, NULL));
}

FRAME void many_mappings(void)
{
    for (int i = 0; i < 60000; i++) { /* alternating, so that the kernel does not merge them */
        int protection = PROT_EXEC | (i % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
        REQUIRE(mmap(NULL, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    }
    leaf();
}

/* Its stack is full of what look like return addresses. */
FRAME void in_coroutine(void)
{
#ifdef __GLIBC__
    static void (*junk[8192])(int);
    for (size_t i = 0; i < sizeof junk / sizeof *junk; i++)
        junk[i] = (void (*)(int))((char *)recurse + 8);
    ucontext_t caller;
    ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = (void *)junk, .ss_size = sizeof junk / 2};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, leaf, 0);
    swapcontext(&caller, &coroutine);
#endif
}

int main(int argc, char **argv)
{
#define SHAPE(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {
        SHAPE(split),
        SHAPE(depth_300),
        SHAPE(depth_900),
        SHAPE(depth_5000),
        SHAPE(wide_frame),
        SHAPE(huge_frame),
        SHAPE(two_huge_frames),
        SHAPE(with_alloca),
        SHAPE(in_libc),
        SHAPE(realigned),
        SHAPE(in_signal),
        SHAPE(in_thread),
        SHAPE(on_signal_stack),
        SHAPE(after_main_exits),
        SHAPE(in_child),
        SHAPE(in_vdso),
        SHAPE(through_plt),
        SHAPE(in_kernel),
        SHAPE(starting_processes),
        SHAPE(starting_threads),
        SHAPE(in_coroutine),
        SHAPE(in_plt),
        SHAPE(many_mappings),
    };
    ms = duration_ms(argc, argv, 2);
    for (size_t i = 0; argc > 1 && i < sizeof shapes / sizeof *shapes; i++) {
        if (!strcmp(argv[1], shapes[i].name)) {
            shapes[i].run();
            return 0;
        }
    }
    return 2;
}
