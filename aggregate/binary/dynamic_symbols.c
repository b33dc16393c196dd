#include "aggregate/binary/dynamic_symbols.h"

#define MAX_BUCKET_BYTES ((size_t)4 << 20)
#define MAX_CHAIN_LENGTH 1024

struct gnu_hash {
    struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    } header;
    uint64_t buckets_offset, chains_offset;
};

static struct elf_extent table_at(const struct elf_file *file, int64_t tag)
{
    uint64_t address = elf_file_dynamic(file, tag);
    return address ? elf_file_extent_from(file, address) : (struct elf_extent){0};
}

static uint32_t word_at(const struct elf_file *file, uint64_t offset, uint32_t index)
{
    uint32_t word = 0;
    return elf_file_read(file, offset + index * sizeof word, &word, sizeof word) ? word : 0;
}

static bool open_gnu_hash(const struct elf_file *file, struct gnu_hash *hash)
{
    struct elf_extent table = table_at(file, DT_GNU_HASH);
    if (!table.size || !elf_file_read(file, table.offset, &hash->header, sizeof hash->header))
        return false;
    hash->buckets_offset =
        table.offset + sizeof hash->header + hash->header.filter_words * sizeof(uint64_t);
    hash->chains_offset = hash->buckets_offset + hash->header.bucket_count * sizeof(uint32_t);
    return hash->header.bucket_count;
}

/* Nothing states the number of symbols: it is where the last hash chain ends. */
static uint64_t count_symbols(const struct elf_file *file)
{
    struct gnu_hash hash;
    struct elf_extent old_hash = table_at(file, DT_HASH);
    if (!open_gnu_hash(file, &hash))
        return old_hash.size ? word_at(file, old_hash.offset, 1) : 0;

    struct elf_extent extent = {hash.buckets_offset, hash.chains_offset - hash.buckets_offset};
    g_autofree uint32_t *buckets = elf_file_read_all(file, extent, MAX_BUCKET_BYTES);
    uint32_t last = 0;
    for (uint32_t i = 0; buckets && i < hash.header.bucket_count; i++)
        last = MAX(last, buckets[i]);
    if (last < hash.header.first_symbol)
        return 0;
    for (unsigned i = 0; i < MAX_CHAIN_LENGTH; i++, last++)
        if (word_at(file, hash.chains_offset, last - hash.header.first_symbol) & 1)
            break;
    return last + UINT64_C(1);
}

struct symbol_source dynamic_symbols_locate(const struct elf_file *file)
{
    struct symbol_source source = {table_at(file, DT_SYMTAB), table_at(file, DT_STRTAB)};
    source.symbols.size = MIN(source.symbols.size, count_symbols(file) * sizeof(GElf_Sym));
    source.names.size = MIN(source.names.size, elf_file_dynamic(file, DT_STRSZ));
    return source;
}

static char *read_symbol(const struct elf_file *file, uint32_t index, GElf_Sym *symbol)
{
    uint64_t offset = table_at(file, DT_SYMTAB).offset + index * sizeof *symbol;
    return elf_file_read(file, offset, symbol, sizeof *symbol)
               ? elf_file_string(file, table_at(file, DT_STRTAB), symbol->st_name)
               : NULL;
}

char *dynamic_symbols_name(const struct elf_file *file, uint32_t index)
{
    GElf_Sym symbol;
    return read_symbol(file, index, &symbol);
}

static bool is_definition_of(const struct elf_file *file, uint32_t index, const char *name,
                             GElf_Sym *symbol)
{
    g_autofree char *found = read_symbol(file, index, symbol);
    return found && symbol->st_shndx != SHN_UNDEF && g_str_equal(found, name);
}

static bool find_by_old_hash(const struct elf_file *file, const char *name, GElf_Sym *symbol)
{
    struct elf_extent table = table_at(file, DT_HASH);
    uint32_t bucket_count = table.size ? word_at(file, table.offset, 0) : 0;
    if (!bucket_count)
        return false;
    uint32_t index = word_at(file, table.offset, 2 + (uint32_t)(elf_hash(name) % bucket_count));
    for (unsigned i = 0; index && i < MAX_CHAIN_LENGTH; i++) {
        if (is_definition_of(file, index, name, symbol))
            return true;
        index = word_at(file, table.offset, 2 + bucket_count + index);
    }
    return false;
}

bool dynamic_symbols_find(const struct elf_file *file, const char *name, GElf_Sym *symbol)
{
    struct gnu_hash hash;
    if (!open_gnu_hash(file, &hash))
        return find_by_old_hash(file, name, symbol);
    uint32_t wanted = (uint32_t)elf_gnu_hash(name);
    uint32_t index = word_at(file, hash.buckets_offset, wanted % hash.header.bucket_count);
    for (unsigned i = 0; index && i < MAX_CHAIN_LENGTH; i++, index++) {
        uint32_t link = word_at(file, hash.chains_offset, index - hash.header.first_symbol);
        if ((link | 1) == (wanted | 1) && is_definition_of(file, index, name, symbol))
            return true;
        if (link & 1)
            break;
    }
    return false;
}
