#include "aggregate/debug_info/child/reader.h"

#include <errno.h>
#include <malloc.h>
#include <seccomp.h>
#include <sys/resource.h>
#include <unistd.h>

#include "aggregate/binary/symbol_table.h"
#include "aggregate/debug_info/child/dwarf_lines.h"
#include "aggregate/debug_info/child/fetch.h"
#include "aggregate/debug_info/shared_dwarf.h"

#define LIFETIME_CPU_SECONDS 300

struct reader {
    int *fds;
    struct dwarf_lines *dwarf;
    struct elf_file *fetched; /* NULL if the daemon has the file, and so its symbols */
    struct symbol_table *symbols;
};

static bool fetch_files(struct reader *reader, const struct order *order)
{
    int *fds = reader->fds;
    alarm(FETCH_SECONDS);
    fds[ORDER_DWARF] = fetch_debug_file(order->build_id_hex);
    if (fds[ORDER_DWARF] < 0)
        return false;
    reader->fetched = elf_file_open(fds[ORDER_DWARF]);
    struct shared_dwarf shared;
    if (shared_dwarf_read(reader->fetched, &shared))
        fds[ORDER_SHARED_DWARF] = fetch_debug_file(shared.build_id_hex);
    alarm(0);
    return g_str_equal(reader->fetched->build_id_hex, order->build_id_hex);
}

static bool limit(unsigned resource, rlim_t most)
{
    struct rlimit before;
    return !getrlimit(resource, &before) &&
           !setrlimit(resource,
                      &(struct rlimit){MIN(most, before.rlim_cur), MIN(most, before.rlim_max)});
}

/* It can compute, and use the descriptors that it has. In particular, libdw cannot open the paths
 * that a file names. */
static bool confine(void)
{
    static const int calls[] = {SCMP_SYS(brk),     SCMP_SYS(close),      SCMP_SYS(exit_group),
                                SCMP_SYS(fcntl),   SCMP_SYS(fstat),      SCMP_SYS(futex),
                                SCMP_SYS(madvise), SCMP_SYS(mmap),       SCMP_SYS(mremap),
                                SCMP_SYS(munmap),  SCMP_SYS(newfstatat), SCMP_SYS(pread64),
                                SCMP_SYS(read),    SCMP_SYS(mprotect),   SCMP_SYS(setitimer),
                                SCMP_SYS(alarm),   SCMP_SYS(write),      SCMP_SYS(sysinfo)};
#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory is far larger */
    if (!limit(RLIMIT_DATA, READER_MEMORY_BYTES))
        return false;
#endif
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    bool is_confined = limit(RLIMIT_CPU, LIFETIME_CPU_SECONDS) && !seccomp_load(filter);
    seccomp_release(filter);
    return is_confined;
}

static void append_text(GString *answer, const char *text)
{
    g_string_append_len(answer, text ? text : "", text ? (gssize)strnlen(text, 4096) : 0);
    g_string_append_c(answer, 0);
}

static void name_from_symbols(struct reader *reader, uint64_t address, struct source_lines *lines)
{
    if (!reader->symbols)
        reader->symbols = symbol_table_new(reader->fetched);
    char *symbol =
        symbol_table_find(reader->symbols, address, (struct function_bound){address, true});
    if (!symbol)
        return;
    if (!lines->count)
        source_lines_add(lines, (struct source_line){0});
    g_free(lines->lines[lines->count - 1].system_name);
    lines->lines[lines->count - 1].system_name = symbol;
}

static bool answer_for(struct reader *reader, uint64_t address, struct answer_header header)
{
    struct source_lines lines = {0};
    if (reader->dwarf)
        dwarf_lines_find(reader->dwarf, address, &lines);
    if (reader->fetched)
        name_from_symbols(reader, address, &lines);
    g_autoptr(GString) answer = g_string_new_len((const char *)&header, sizeof header);
    for (size_t i = 0; i < lines.count; i++) {
        append_text(answer, lines.lines[i].system_name);
        append_text(answer, lines.lines[i].file);
        g_string_append_printf(answer, "%u%c%u%c", lines.lines[i].line, 0,
                               lines.lines[i].first_line, 0);
    }
    source_lines_clear(&lines);
    alarm(0); /* the daemon may be slow to take it */
    size_t size = answer->len <= MAX_ANSWER_BYTES ? answer->len : sizeof header;
    return write(reader->fds[ORDER_SOCKET], answer->str, size) > 0;
}

static bool answer_batch(struct reader *reader)
{
    uint64_t addresses[MAX_BATCH_ADDRESSES];
    ssize_t size = read(reader->fds[ORDER_SOCKET], addresses, sizeof addresses);
    size_t count = (size_t)MAX(size, 0) / sizeof *addresses;
    for (size_t i = 0; i < count; i++) {
        alarm(READER_SECONDS_PER_ADDRESS);
        if (!reader->dwarf)
            reader->dwarf =
                dwarf_lines_open(reader->fds[ORDER_DWARF], reader->fds[ORDER_SHARED_DWARF]);
        struct mallinfo2 heap = i + 1 == count ? mallinfo2() : (struct mallinfo2){0};
        if ((!reader->dwarf && !reader->fetched) ||
            !answer_for(reader, addresses[i], (struct answer_header){heap.arena + heap.hblkhd}))
            return false;
    }
    if (reader->dwarf)
        dwarf_lines_release_pages(reader->dwarf);
    return count;
}

void reader_run(const struct order *order, int *fds)
{
    struct reader reader = {fds};
    if (fds[ORDER_DWARF] < 0 && !fetch_files(&reader, order))
        return;
    close(STDERR_FILENO);
    if (confine() && write(fds[ORDER_SOCKET], "", 1) > 0)
        while (answer_batch(&reader))
            continue;
}
