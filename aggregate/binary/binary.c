#include "aggregate/binary/binary.h"

#include <xxhash.h>

#include "aggregate/binary/machine_code.h"
#include "aggregate/binary/plt_names.h"

/* The first page holds the layout and the build ID. */
static uint64_t hash_header(const struct elf_file *file)
{
    uint8_t page[4096] = {0};
    elf_file_read(file, 0, page, MIN(sizeof page, file->size));
    return XXH3_64bits(page, sizeof page);
}

struct binary *binary_open(int fd)
{
    struct binary *binary = g_atomic_rc_box_new0(struct binary);
    const struct stat *status = &binary->status;
    fstat(fd, &binary->status);
    binary->elf = elf_file_open(fd);
    binary->header_hash = hash_header(binary->elf);
    const uint64_t identity[] = {binary->header_hash, status->st_ino, (uint64_t)status->st_size,
                                 (uint64_t)timespec_ns(status->st_mtim),
                                 (uint64_t)timespec_ns(status->st_ctim)};
    binary->id = XXH3_64bits(identity, sizeof identity) | 1;
    return binary;
}

struct binary *binary_ref(struct binary *binary)
{
    return binary ? g_atomic_rc_box_acquire(binary) : NULL;
}

static void clear(void *data)
{
    struct binary *binary = data;
    g_free(binary->runtime_file);
    cfi_table_free(binary->cfi);
    go_table_free(binary->go);
    symbol_table_free(binary->symbols);
    symbol_table_free(binary->debug_symbols);
    elf_file_free(binary->debug_file);
    elf_file_free(binary->elf);
}

void binary_unref(struct binary *binary)
{
    if (binary)
        g_atomic_rc_box_release_full(binary, clear);
}

bool binary_is_unchanged(const struct binary *binary)
{
    const struct stat *then = &binary->status;
    struct stat now;
    if (fstat(binary->elf->fd, &now) || now.st_size != then->st_size)
        return false;
    if (timespec_ns(now.st_ctim) == timespec_ns(then->st_ctim))
        return true;
    /* Renaming, deleting and touching a file leave its code as it is. */
    return hash_header(binary->elf) == binary->header_hash &&
           (binary->elf->build_id.size || timespec_ns(now.st_mtim) == timespec_ns(then->st_mtim));
}

bool binary_lock(struct binary *binary)
{
    return io_lock_acquire(&binary->lock);
}

void binary_unlock(struct binary *binary)
{
    binary->table_bytes = (binary->cfi ? cfi_table_bytes(binary->cfi) : 0) +
                          (binary->symbols ? symbol_table_bytes(binary->symbols) : 0) +
                          (binary->debug_symbols ? symbol_table_bytes(binary->debug_symbols) : 0);
    io_lock_release(&binary->lock);
}

struct cfi_table *binary_cfi(struct binary *binary)
{
    if (!binary->cfi) {
        binary->cfi = cfi_table_new(binary->elf);
        binary->go = go_table_new(binary->elf);
    }
    return binary->cfi;
}

struct go_table *binary_go(struct binary *binary)
{
    binary_cfi(binary);
    return binary->go;
}

enum unwind_failure binary_row_at(struct binary *binary, uint64_t offset,
                                  struct cfi_function *function, struct cfi_row *row)
{
    uint64_t address = 0;
    if (!elf_file_code_address(binary->elf, offset, &address))
        return FAILURE_CHUNK_NOT_FOUND;
    enum unwind_failure failure = cfi_table_find(binary_cfi(binary), address, function);
    return failure ? failure : cfi_row_at(function, address, row);
}

/* MiniDebugInfo leaves out what the file itself exports, so both are searched. */
static char *find_symbol(struct binary *binary, uint64_t address, struct function_bound bound)
{
    if (binary->debug_file && !binary->debug_symbols)
        binary->debug_symbols = symbol_table_new(binary->debug_file);
    char *symbol =
        binary->debug_symbols ? symbol_table_find(binary->debug_symbols, address, bound) : NULL;
    if (symbol)
        return symbol;
    if (!binary->symbols)
        binary->symbols = symbol_table_new(binary->elf);
    return symbol_table_find(binary->symbols, address, bound);
}

static char *name_stub(struct binary *binary, struct plt_target target)
{
    g_autofree char *symbol =
        target.resolver
            ? find_symbol(binary, target.resolver, (struct function_bound){target.resolver, true})
            : target.symbol;
    return symbol && *symbol ? g_strconcat(symbol, PLT_SUFFIX, NULL) : NULL;
}

char *binary_symbol(struct binary *binary, uint64_t offset, uint64_t *function_offset)
{
    uint64_t address = 0;
    /* A handler returns to a function's first byte, so the byte before is another function's. */
    if (offset % ARCH_INSTRUCTION_ALIGNMENT &&
        machine_code_starts_sigreturn(binary->elf, offset + 1))
        offset++;
    *function_offset = offset;
    if (!elf_file_code_address(binary->elf, offset, &address))
        return NULL;
    struct plt_target target = plt_target_at(binary->elf, address);
    if (target.symbol || target.resolver) {
        *function_offset -= address - target.stub;
        return name_stub(binary, target);
    }
    char *symbol = find_symbol(binary, address, (struct function_bound){address, true});
    if (symbol)
        return symbol;

    struct cfi_function function;
    struct function_bound bound = {.is_exact =
                                       !cfi_table_find(binary_cfi(binary), address, &function)};
    const struct elf_section *section = elf_file_section_at(binary->elf, address);
    bound.earliest = MAX(function.begin, section ? section->header.sh_addr : 0);
    if (bound.is_exact)
        *function_offset -= address - function.begin;
    return find_symbol(binary, address, bound);
}
