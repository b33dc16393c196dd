#include "tests/fuzz/fuzz.h"

#include <glib.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MAX_SECONDS_PER_INPUT 5

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static timer_t input_timer;
static uint64_t understood, refused;

/* libFuzzer's own limits are in wall time, which means little on a loaded machine. */
static timer_t cpu_timer(int signal)
{
    timer_t timer = NULL;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    g_assert_no_errno(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer));
    return timer;
}

static void set_timer(timer_t timer, time_t seconds)
{
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "understood %" PRIu64 ", refused %" PRIu64 "\n", understood, refused);
}

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
    input_timer = cpu_timer(SIGABRT);
    const char *seconds = g_getenv("FUZZ_SECONDS");
    if (seconds) /* libFuzzer stops at SIGUSR1, with its statistics */
        set_timer(cpu_timer(SIGUSR1), g_ascii_strtoll(seconds, NULL, 10));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    set_timer(input_timer, MAX_SECONDS_PER_INPUT);
    ++*(fuzz(cursor_over(bytes, size)) ? &understood : &refused);
    set_timer(input_timer, 0);
    return 0;
}

int fuzz_file(struct cursor contents)
{
    int fd = memfd_create("input", 0);
    g_assert_cmpint(write(fd, contents.at, cursor_left(&contents)), ==, contents.end - contents.at);
    return fd;
}

bool fuzz_read_memory(void *memory G_GNUC_UNUSED, uint64_t address, void *out, uint32_t size)
{
    memset(out, (int)address, size);
    return address % 7;
}

char *fuzz_text(struct cursor *input)
{
    size_t length = strnlen((const char *)input->at, cursor_left(input));
    char *text = g_strndup((const char *)input->at, length);
    cursor_take(input, MIN(length + 1, cursor_left(input)));
    return text;
}
