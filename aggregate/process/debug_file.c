#include "aggregate/process/debug_file.h"

#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "aggregate/debug_info/shared_dwarf.h"
#include "aggregate/process/file_access.h"
#include "aggregate/process/procfs.h"

#define MAX_CHECKSUMMED_BYTES (UINT64_C(256) << 20)
#define MAX_PACKED_BYTES ((size_t)16 << 20)
#define MAX_UNPACKED_BYTES (UINT64_C(64) << 20)
#define MAX_DECODER_BYTES (UINT64_C(80) << 20) /* xz -9 needs 65 MiB, and touches what it uses */
#define PIECE_BYTES 65536

struct search {
    const char *build_id;  /* "" if there is none */
    const char *directory; /* the binary's */
    const char *link;      /* "" if it has none */
    uint32_t link_checksum;
};

bool debug_file_has_dwarf(const struct elf_file *file)
{
    return file && (elf_section_extent(elf_file_section(file, ".debug_info")).size ||
                    elf_file_section(file, ".zdebug_info"));
}

static bool has_checksum(const struct elf_file *file, uint32_t expected)
{
    uint8_t piece[PIECE_BYTES];
    unsigned long checksum = 0;
    for (uint64_t at = 0; at < file->size; at += sizeof piece) {
        size_t size = MIN(sizeof piece, file->size - at);
        if (file->size > MAX_CHECKSUMMED_BYTES || !elf_file_read(file, at, piece, size))
            return false;
        checksum = crc32_z(checksum, piece, size);
    }
    return checksum == expected;
}

/* The file that dwz shares has no segments, and so its note is found by name. */
static bool has_build_id(const struct elf_file *file, const char *expected)
{
    struct elf_extent extent = elf_section_extent(elf_file_section(file, ".note.gnu.build-id"));
    g_autofree void *notes =
        file->build_id.size ? NULL : elf_file_read_all(file, extent, PIECE_BYTES);
    char hex[sizeof file->build_id_hex] = "";
    if (notes)
        elf_notes_build_id(notes, extent.size, 4, hex);
    return g_str_equal(notes ? hex : file->build_id_hex, expected);
}

/* Frees `path`. A file left over from another build would give wrong names. */
static struct elf_file *try_path(const struct search *search, uint32_t root_pid, char *path)
{
    int fd = file_access_open_in_root(root_pid, path, true);
    g_free(path);
    if (fd < 0)
        return NULL;
    struct elf_file *file = elf_file_open(fd);
    if (!(elf_file_section(file, ".symtab") || elf_file_section(file, ".debug_str")) ||
        !(*search->build_id ? has_build_id(file, search->build_id)
                            : has_checksum(file, search->link_checksum)))
        g_clear_pointer(&file, elf_file_free);
    return file;
}

static struct elf_file *try_directory(const struct search *search, uint32_t root_pid,
                                      const char *directory)
{
    const char *id = search->build_id;
    struct elf_file *file = NULL;
    if (*id)
        file = try_path(search, root_pid,
                        g_strdup_printf("%s/.build-id/%.2s/%s.debug", directory, id, id + 2));
    if (!file && *search->link)
        file = try_path(search, root_pid,
                        g_build_filename(directory, search->directory, search->link, NULL));
    return file;
}

static struct elf_file *try_root(const struct search *search, uint32_t root_pid)
{
    static const char *const beside[] = {".", ".debug"};
    struct elf_file *file = try_directory(search, root_pid, DEFAULT_DEBUG_DIRECTORY);
    for (size_t i = 0; !file && *search->link && i < G_N_ELEMENTS(beside); i++)
        file = try_path(search, root_pid,
                        g_build_filename(search->directory, beside[i], search->link, NULL));
    return file;
}

static struct elf_file *unpack_mini_debug_info(const struct elf_file *binary)
{
    struct elf_extent extent = elf_section_extent(elf_file_section(binary, ".gnu_debugdata"));
    g_autofree uint8_t *packed =
        extent.size ? elf_file_read_all(binary, extent, MAX_PACKED_BYTES) : NULL;
    int fd = packed ? memfd_create("debugdata", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, MAX_DECODER_BYTES, 0);
    stream.next_in = packed;
    stream.avail_in = extent.size;
    while (result == LZMA_OK && stream.total_out < MAX_UNPACKED_BYTES) {
        uint8_t piece[PIECE_BYTES];
        stream.next_out = piece;
        stream.avail_out = sizeof piece;
        result = lzma_code(&stream, LZMA_FINISH);
        if (write(fd, piece, sizeof piece - stream.avail_out) < 0)
            result = LZMA_MEM_ERROR;
    }
    lzma_end(&stream);
    if (result == LZMA_STREAM_END)
        return elf_file_open(fd);
    close(fd);
    return NULL;
}

static struct elf_file *try_everywhere(const struct search *search, const struct lineage *lineage,
                                       const GPtrArray *host_directories)
{
    struct elf_file *file = NULL;
    for (unsigned i = 0; !file && i < host_directories->len; i++)
        file = try_directory(search, (uint32_t)getpid(), host_directories->pdata[i]);
    for (size_t i = 0; !file && i < PROCESS_LINEAGE && lineage->pids[i]; i++)
        file = try_root(search, lineage->pids[i]);
    return file;
}

struct elf_file *debug_file_find(const struct elf_file *binary, const char *path,
                                 const struct lineage *lineage, const GPtrArray *host_directories)
{
    bool has_symbols = elf_file_section(binary, ".symtab");
    if (has_symbols && debug_file_has_dwarf(binary))
        return NULL;
    g_autofree char *directory = g_path_get_dirname(path);
    struct search search = {binary->build_id_hex, directory, "", 0};
    /* A file name, padding, and a checksum. */
    struct elf_extent extent = elf_section_extent(elf_file_section(binary, ".gnu_debuglink"));
    g_autofree char *link = elf_file_read_all(binary, extent, PATH_MAX);
    if (link && extent.size > sizeof search.link_checksum && !strchr(link, '/')) {
        search.link = link;
        memcpy(&search.link_checksum, link + extent.size - sizeof search.link_checksum,
               sizeof search.link_checksum);
    }

    struct elf_file *file = try_everywhere(&search, lineage, host_directories);
    return file || has_symbols ? file : unpack_mini_debug_info(binary);
}

struct elf_file *debug_file_find_shared(const struct elf_file *dwarf, const struct lineage *lineage,
                                        const GPtrArray *host_directories)
{
    struct shared_dwarf shared;
    if (!shared_dwarf_read(dwarf, &shared))
        return NULL;
    /* The kernel knows where the debug file was found, after any symbolic links. */
    g_autofree char *found_at = procfs_own_fd_path(dwarf->fd);
    g_autofree char *base = g_path_get_dirname(found_at && *found_at == '/' ? found_at : "/");
    g_autofree char *path = g_canonicalize_filename(shared.path, base);
    g_autofree char *directory = g_path_get_dirname(path);
    struct search search = {shared.build_id_hex, directory, strrchr(path, '/') + 1, 0};
    struct elf_file *file = try_path(&search, (uint32_t)getpid(), g_strdup(path));
    if (g_str_has_prefix(directory, DEFAULT_DEBUG_DIRECTORY "/"))
        search.directory += strlen(DEFAULT_DEBUG_DIRECTORY);
    return file ? file : try_everywhere(&search, lineage, host_directories);
}
