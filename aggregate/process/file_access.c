#include "aggregate/process/file_access.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define PROC_PATH_BYTES 96

/* Every 64-bit process has the vDSO that we have. */
static int open_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd >= 0 && write(fd, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr)) < 0) {
        close(fd);
        return -1;
    }
    return fd;
}

/* Paths are first opened with O_PATH, which neither waits for a FIFO nor touches a device. */
static int locate_mapping(uint32_t pid, uint64_t start, uint64_t end)
{
    char path[PROC_PATH_BYTES];
    g_snprintf(path, sizeof path, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
    return open(path, O_PATH | O_CLOEXEC);
}

static int locate_in_root(uint32_t pid, const char *path, bool follow)
{
    char root_path[PROC_PATH_BYTES];
    g_snprintf(root_path, sizeof root_path, "/proc/%u/root", pid);
    int root = open(root_path, O_PATH | O_CLOEXEC);
    if (root < 0)
        return -1;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW),
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    close(root);
    return fd;
}

/* On these file systems stat() and a mapping report different devices for one file. */
static bool has_two_devices(int fd)
{
    struct statfs system;
    return !fstatfs(fd, &system) &&
           (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

static int open_for_reading(int located)
{
    char path[PROC_PATH_BYTES];
    g_snprintf(path, sizeof path, "/proc/self/fd/%d", located);
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* without waiting for a lease */
}

int file_access_open_in_root(uint32_t pid, const char *path, bool follow)
{
    struct stat status;
    int located = locate_in_root(pid, path, follow);
    if (located < 0)
        return -1;
    int fd = !fstat(located, &status) && S_ISREG(status.st_mode) ? open_for_reading(located) : -1;
    close(located);
    return fd;
}

/* Closes `located`. Unless the process maps it now, the inode may have been rewritten or reused
 * since; its change time tells, and no ordinary user can set that. */
static int open_if_same(int located, const struct mapping *mapping, bool is_mapped_now,
                        int64_t *valid_from_ns)
{
    const struct mapped_file *file = mapping->file;
    struct stat status;
    int fd = -1;
    if (located < 0)
        return -1;
    if (!fstat(located, &status) && S_ISREG(status.st_mode) && status.st_ino == file->inode &&
        (status.st_dev == file->device || has_two_devices(located))) {
        int64_t changed = timespec_ns(status.st_ctim) - wall_offset_ns();
        bool other_clock = changed > now_ns() + SECOND_NS;
        *valid_from_ns = MIN(changed, mapping->mapped_ns);
        if (is_mapped_now || other_clock || changed <= mapping->mapped_ns)
            fd = open_for_reading(located);
    }
    close(located);
    return fd;
}

int file_access_open(const struct mapping *mapping, const struct lineage *lineage,
                     int64_t *valid_from_ns)
{
    const struct mapped_file *file = mapping->file;
    if (!file->inode) {
        *valid_from_ns = 0;
        return open_vdso();
    }
    int fd = open_if_same(locate_mapping(lineage->pids[0], mapping->start, mapping->end), mapping,
                          true, valid_from_ns);
    if (fd < 0)
        fd = open_if_same(locate_mapping(file->mapper_pid, file->mapper_start, file->mapper_end),
                          mapping, false, valid_from_ns);
    for (int i = 0; fd < 0 && i <= PROCESS_LINEAGE; i++) {
        uint32_t pid = i < PROCESS_LINEAGE ? lineage->pids[i] : (uint32_t)getpid();
        if (pid)
            fd = open_if_same(locate_in_root(pid, file->path, true), mapping, false, valid_from_ns);
    }
    return fd;
}
