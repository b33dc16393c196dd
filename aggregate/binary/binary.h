/* One version of one file that holds code, with the tables that have been read from it so far.
 * Reference-counted; used on workers only. The tables need `lock`; the rest is immutable. */
#pragma once

#include <sys/stat.h>

#include "aggregate/binary/cfi_table.h"
#include "aggregate/binary/go_table.h"
#include "aggregate/binary/symbol_table.h"
#include "aggregate/io_lock.h"

struct binary {
    /* Equal for all openings of this version, even through different overlay mounts, so they share
     * rules and names. It is not the build ID, which any file can claim. */
    uint64_t id;
    struct elf_file *elf;
    struct stat status;
    uint64_t header_hash;

    struct io_lock lock;
    struct cfi_table *cfi;
    struct go_table *go; /* looked for along with `cfi` */
    struct symbol_table *symbols;
    struct symbol_table *debug_symbols;
    _Atomic size_t table_bytes;
    int64_t unchanged_ns; /* when that was last seen */

    /* Set once, with the lock, by whoever knows where to look. Either file may be NULL. */
    struct elf_file *debug_file;
    const struct elf_file *dwarf_file; /* `elf` or `debug_file` */
    atomic_bool has_sought_debug_file;

    /* Set once, by aggregate/runtime; freed with g_free(). */
    struct runtime_file *_Atomic runtime_file;
};

/* Takes over `fd`. */
struct binary *binary_open(int fd);
struct binary *binary_ref(struct binary *binary);
void binary_unref(struct binary *binary);

/* False once the file has been overwritten in place. */
bool binary_is_unchanged(const struct binary *binary);

bool binary_lock(struct binary *binary);
void binary_unlock(struct binary *binary);

/* The rest needs the lock. Each takes an offset in the file. */
struct cfi_table *binary_cfi(struct binary *binary);
struct go_table *binary_go(struct binary *binary); /* NULL if it is not Go */
enum unwind_failure binary_row_at(struct binary *binary, uint64_t offset,
                                  struct cfi_function *function, struct cfi_row *row);

/* The raw symbol, which the caller frees, or NULL. `*function_offset` is where the function starts
 * if that is known, else `offset`. */
char *binary_symbol(struct binary *binary, uint64_t offset, uint64_t *function_offset);
