/* What the daemon and pprof_debuginfo say to each other, over SOCK_SEQPACKET sockets.
 *
 * For each file the daemon sends the supervisor an order, with a socket and the file's descriptors.
 * The supervisor forks a reader, which says one byte on that socket once it has the file. It is
 * then sent arrays of addresses, and answers each address with a message of its own. It ends when
 * the socket is closed. A reader may have been taken over by its file, so no answer is trusted. */
#pragma once

#include <sys/socket.h>

#include "aggregate/binary/elf_file.h"

#define DEBUG_INFO_PROGRAM "pprof_debuginfo"
#define SUPERVISOR_FD 3

#define READER_MEMORY_BYTES ((size_t)512 << 20)
#define READER_SECONDS_PER_ADDRESS 30 /* the first includes reading the file's index */
#define FETCH_SECONDS 600
#define MAX_BATCH_ADDRESSES 256
#define MAX_ANSWER_BYTES 65536

enum order_fd { ORDER_SOCKET, ORDER_DWARF, ORDER_SHARED_DWARF, ORDER_FD_COUNT };

/* Without ORDER_DWARF, the file of this build ID is fetched. */
struct order {
    char build_id_hex[2 * MAX_BUILD_ID_BYTES + 1];
};

union order_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(ORDER_FD_COUNT * sizeof(int))];
};

/* For each of an address's lines, innermost first, there follow four texts that each end in a NUL:
 * the raw name, the file, the line and the function's first line. */
struct answer_header {
    uint64_t heap_bytes;
};
