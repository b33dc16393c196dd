#include "exporter/forward/directory.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bpf/clock.h"
#include "bpf/error.h"

#define NAME_PATTERN "^\\d{8}T\\d{6}\\.\\d{9}Z(-[\\w.-]*-[0-9a-f]{12})?\\.pb\\.gz\\z"
#define BLOCK_BYTES 4096

struct directory {
    const struct folder *folder;
    GTree *sizes; /* by name */
    size_t bytes, max_bytes;
};

/* Most profiles are smaller than the block that they take. */
static size_t size_on_disk(size_t size)
{
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static void count_file(struct directory *directory, const char *name, size_t size)
{
    directory->bytes -= GPOINTER_TO_SIZE(g_tree_lookup(directory->sizes, name));
    directory->bytes += size_on_disk(size);
    g_tree_insert(directory->sizes, g_strdup(name), GSIZE_TO_POINTER(size_on_disk(size)));
}

static void remove_oldest(struct directory *directory)
{
    GTreeNode *oldest = g_tree_node_first(directory->sizes);
    unlinkat(directory->folder->fd, g_tree_node_key(oldest), 0);
    directory->bytes -= GPOINTER_TO_SIZE(g_tree_node_value(oldest));
    g_tree_remove(directory->sizes, g_tree_node_key(oldest));
}

static int compare_names(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    return strcmp(left, right);
}

struct directory *directory_open(const struct folder *folder, size_t max_bytes, GError **error)
{
    g_autoptr(GDir) listing = g_dir_open(folder->path, 0, error);
    if (!listing)
        return NULL;
    struct directory *directory = g_new(struct directory, 1);
    *directory = (struct directory){folder, g_tree_new_full(compare_names, NULL, g_free, NULL),
                                    .max_bytes = max_bytes};
    g_autoptr(GRegex) pattern = g_regex_new(NAME_PATTERN, G_REGEX_RAW, 0, NULL);
    struct stat status;
    for (const char *name = NULL; (name = g_dir_read_name(listing));)
        if (g_regex_match(pattern, name, 0, NULL) && !fstatat(folder->fd, name, &status, 0))
            count_file(directory, name, (size_t)status.st_size);
    return directory;
}

void directory_free(struct directory *directory)
{
    if (directory)
        g_tree_unref(directory->sizes);
    g_free(directory);
}

/* A target chooses its labels, so few of their characters are kept; the hash tells them apart. */
static char *file_name(const struct parcel *parcel)
{
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(parcel->from_ns / SECOND_NS);
    g_autofree char *seconds = g_date_time_format(start, "%Y%m%dT%H%M%S");
    GString *name = g_string_new(seconds);
    g_string_append_printf(name, ".%09" PRId64 "Z", parcel->from_ns % SECOND_NS);
    if (*parcel->query) {
        g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, parcel->query, -1);
        g_autofree char *series = g_uri_unescape_string(parcel->query, NULL);
        if (series)
            g_strcanon(series, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-", '_');
        g_string_append_printf(name, "-%.120s-%.12s", series ? series : "", hash);
    }
    return g_string_free(g_string_append(name, ".pb.gz"), FALSE);
}

bool directory_store(struct directory *directory, const struct parcel *parcel, GBytes *profile,
                     GError **error)
{
    size_t size = g_bytes_get_size(profile);
    if (size_on_disk(size) > directory->max_bytes)
        return FAIL(error, "its %zu bytes do not fit in --to.max-size", size);
    while (directory->bytes + size_on_disk(size) > directory->max_bytes)
        remove_oldest(directory);
    g_autofree char *name = file_name(parcel);
    int fd = folder_replace(directory->folder, name, g_bytes_get_data(profile, NULL), size, error);
    if (fd < 0)
        return false;
    close(fd);
    count_file(directory, name, size);
    return true;
}
