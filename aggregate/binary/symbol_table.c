#include "aggregate/binary/symbol_table.h"

#include "aggregate/binary/dynamic_symbols.h"

#define MAX_SYMBOLS (UINT64_C(8) << 20)
#define MAX_ENTRIES (2U << 20)
#define MAX_FUNCTION_BYTES (4U << 20)
#define MAX_ALIASES 16
#define BUCKET_SHIFT 12
#define SYMBOLS_PER_READ 2048

struct symbol {
    uint32_t start; /* from the table's base */
    uint32_t size, name;
};

/* Symbols are listed under each page that they lie in. Sorting them further would cost more than
 * all the look-ups that a file ever gets. */
struct symbol_table {
    const struct elf_file *file;
    struct elf_extent names;
    bool lists_every_function;
    uint64_t base, span;
    uint32_t *buckets; /* where each page's symbols start, and then where the last's end */
    struct symbol *symbols;
    uint32_t count;
};

static size_t bucket_count(const struct symbol_table *table)
{
    return (table->span >> BUCKET_SHIFT) + 1;
}

static void find_code_span(struct symbol_table *table)
{
    uint64_t end = 0;
    table->base = UINT64_MAX;
    for (unsigned i = 0; i < table->file->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(table->file->segments, GElf_Phdr, i);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            table->base = MIN(table->base, segment->p_vaddr);
            end = MAX(end, segment->p_vaddr + segment->p_memsz);
        }
    }
    table->span = end > table->base ? MIN(end - table->base, UINT32_MAX) : 0;
}

static struct symbol_source choose_source(struct symbol_table *table)
{
    const GArray *sections = table->file->sections;
    const GElf_Shdr *full = elf_file_section(table->file, ".symtab");
    table->lists_every_function =
        full && full->sh_type == SHT_SYMTAB && full->sh_link < sections->len;
    if (!table->lists_every_function)
        return dynamic_symbols_locate(table->file);
    const struct elf_section *names = &g_array_index(sections, struct elf_section, full->sh_link);
    return (struct symbol_source){elf_section_extent(full), elf_section_extent(&names->header)};
}

/* Assembly often gives its functions no type; its local labels have neither type nor size. */
static bool names_code(const GElf_Sym *symbol)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS || !symbol->st_name)
        return false;
    return type == STT_FUNC || type == STT_GNU_IFUNC ||
           (type == STT_NOTYPE && (symbol->st_size || GELF_ST_BIND(symbol->st_info) != STB_LOCAL));
}

/* The first pass counts each bucket's symbols. The second fills it from its end; the file may have
 * changed in between. */
static void add_symbol(struct symbol_table *table, const GElf_Sym *raw)
{
    uint64_t start = raw->st_value - table->base;
    if (!names_code(raw) || start >= table->span)
        return;
    struct symbol symbol = {(uint32_t)start, (uint32_t)MIN(raw->st_size, table->span - start),
                            raw->st_name};
    uint64_t last = (start + MAX(symbol.size, 1) - 1) >> BUCKET_SHIFT;
    for (uint64_t i = start >> BUCKET_SHIFT; i <= last && table->count < MAX_ENTRIES; i++) {
        table->count++;
        if (!table->symbols)
            table->buckets[i]++;
        else if (table->buckets[i])
            table->symbols[--table->buckets[i]] = symbol;
    }
}

static void add_symbols(struct symbol_table *table, struct elf_extent extent)
{
    uint64_t count = MIN(extent.size / sizeof(GElf_Sym), MAX_SYMBOLS);
    g_autofree GElf_Sym *piece = g_new(GElf_Sym, SYMBOLS_PER_READ);
    table->count = 0;
    for (uint64_t first = 0; first < count; first += SYMBOLS_PER_READ) {
        size_t length = MIN(SYMBOLS_PER_READ, count - first);
        if (!elf_file_read(table->file, extent.offset + first * sizeof *piece, piece,
                           length * sizeof *piece))
            break;
        for (size_t i = 0; i < length; i++)
            add_symbol(table, &piece[i]);
    }
}

struct symbol_table *symbol_table_new(const struct elf_file *file)
{
    struct symbol_table *table = g_new0(struct symbol_table, 1);
    table->file = file;
    find_code_span(table);
    struct symbol_source source = choose_source(table);
    table->names = source.names;
    table->buckets = g_new0(uint32_t, bucket_count(table) + 1);
    add_symbols(table, source.symbols);
    for (size_t i = 1; i <= bucket_count(table); i++)
        table->buckets[i] += table->buckets[i - 1];
    table->symbols = g_new0(struct symbol, table->count + 1);
    add_symbols(table, source.symbols);
    return table;
}

void symbol_table_free(struct symbol_table *table)
{
    if (!table)
        return;
    g_free(table->buckets);
    g_free(table->symbols);
    g_free(table);
}

size_t symbol_table_estimate_bytes(const struct elf_file *file)
{
    struct symbol_source source = choose_source(&(struct symbol_table){file});
    uint64_t count = MIN(source.symbols.size, file->size) / sizeof(GElf_Sym);
    return MIN(count, MAX_ENTRIES) * sizeof(struct symbol);
}

/* The symbols that cover an address and start nearest to it. */
struct aliases {
    uint32_t start;
    unsigned count;
    uint32_t names[MAX_ALIASES];
};

static bool covers(const struct symbol_table *table, const struct symbol *symbol, uint64_t position,
                   struct function_bound bound)
{
    uint64_t address = table->base + symbol->start;
    if (symbol->size)
        return position - symbol->start < symbol->size;
    if (bound.is_exact)
        return address == bound.earliest;
    return table->lists_every_function && address >= bound.earliest && symbol->start <= position;
}

static void search_bucket(const struct symbol_table *table, uint64_t bucket, uint64_t position,
                          struct function_bound bound, struct aliases *found)
{
    for (uint32_t i = table->buckets[bucket]; i < table->buckets[bucket + 1]; i++) {
        const struct symbol *symbol = &table->symbols[i];
        if (symbol->start < found->start || !covers(table, symbol, position, bound))
            continue;
        if (symbol->start > found->start)
            *found = (struct aliases){.start = symbol->start};
        if (found->count < MAX_ALIASES)
            found->names[found->count++] = symbol->name;
    }
}

/* People know `read`, not `__read` or `__GI___libc_read`. */
static bool is_better_known(const char *name, const char *other)
{
    size_t underscores = strspn(name, "_");
    size_t others = strspn(other, "_");
    return underscores != others ? underscores < others : strlen(name) < strlen(other);
}

char *symbol_table_find(const struct symbol_table *table, uint64_t address,
                        struct function_bound bound)
{
    uint64_t position = address - table->base;
    if (position >= table->span)
        return NULL;
    uint64_t reach = MIN(address - bound.earliest, MAX_FUNCTION_BYTES);
    uint64_t lowest = (position - MIN(position, reach)) >> BUCKET_SHIFT;
    struct aliases found = {0};
    for (uint64_t bucket = (position >> BUCKET_SHIFT) + 1; bucket > lowest && !found.count;)
        search_bucket(table, --bucket, position, bound, &found);

    char *best = NULL;
    for (unsigned i = 0; i < found.count; i++) {
        g_autofree char *name = elf_file_string(table->file, table->names, found.names[i]);
        if (name)
            name[strcspn(name, "@")] = 0; /* a symbol version */
        if (name && *name && (!best || is_better_known(name, best))) {
            g_free(best);
            best = g_steal_pointer(&name);
        }
    }
    return best;
}

void symbol_table_visit(const struct symbol_table *table, symbol_fn *visit, void *context)
{
    for (size_t bucket = 0; bucket < bucket_count(table); bucket++) {
        for (uint32_t i = table->buckets[bucket]; i < table->buckets[bucket + 1]; i++) {
            const struct symbol *symbol = &table->symbols[i];
            if (symbol->start >> BUCKET_SHIFT != bucket)
                continue; /* its entry for a further page */
            g_autofree char *name = elf_file_string(table->file, table->names, symbol->name);
            if (name)
                visit(context, table->base + symbol->start, name);
        }
    }
}

size_t symbol_table_bytes(const struct symbol_table *table)
{
    return table->count * sizeof *table->symbols + bucket_count(table) * sizeof *table->buckets;
}
